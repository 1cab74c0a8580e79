#include "run/jupyter_kernel.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "host/python_install.hpp"

namespace glowplug {
namespace {

fs::path data_folder(const KernelChoice& choice, const Environment& environment) {
  if (choice.prefix) return *choice.prefix / "share/jupyter";
  if (const fs::path chosen = environment.text("JUPYTER_DATA_DIR"); !chosen.empty()) return chosen;
  if (const fs::path data = environment.text("XDG_DATA_HOME"); !data.empty()) return data / "jupyter";
  if (const fs::path home = environment.text("HOME"); !home.empty()) return home / ".local/share/jupyter";
  throw Error("HOME is not set, so there is no telling where Jupyter looks for kernels; give --prefix");
}

fs::path kernel_folder(const KernelChoice& choice, const Environment& environment) {
  const std::string name = lowercase(choice.name);  // as Jupyter does
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos ||
      name.find_first_not_of('.') == std::string::npos) {
    throw Error(
        fmt::format("a kernel's name has letters, digits, '.', '_' and '-' only, unlike '{}'", printable(choice.name)));
  }
  const fs::path folder = fs::absolute(data_folder(choice, environment)) / "kernels" / name;
  const auto spec = try_read_file(folder / "kernel.json");
  if (spec && !Json::parse(*spec, nullptr, false).contains("/metadata/glowplug"_json_pointer)) {
    throw Error(
        fmt::format("{} is a kernel that glowplug did not install; choose another --name", printable(folder.native())));
  }
  return folder;
}

}  // namespace

fs::path install_kernel(const KernelChoice& choice, const Environment& environment) {
  const fs::path folder = kernel_folder(choice, environment);
  const auto program = choice.python ? choice.python : default_python(environment);
  if (!program) throw Error("there is no python on PATH; name one with --python");
  const PythonInstall python = ask_python({.program = *program, .modules = {"ipykernel"}}, environment);
  if (!python.modules.contains("ipykernel")) {
    throw Error(fmt::format("{} has no ipykernel; install it with: {} -m pip install ipykernel",
                            printable(python.executable.native()), printable(shell_quote(python.executable.native()))));
  }

  Strings command{link_target("/proc/self/exe"), "run", "--", python.executable};
  if (python.is_at_least(3, 11)) command.emplace_back("-Xfrozen_modules=off");  // or the debugger misses breakpoints
  command.insert(command.end(), {"-m", "ipykernel_launcher", "-f", "{connection_file}"});
  const Json spec{{"argv", command},
                  {"display_name",
                   choice.display_name.value_or(fmt::format("Python {}.{} (glowplug)", python.major, python.minor))},
                  {"language", "python"},
                  {"metadata", {{"debugger", true}, {"glowplug", {{"version", 1}}}}}};

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot make {}: {}", printable(folder.native()), error.message()));
  write_file(folder / "kernel.json", json_text(spec));
  // The logos. A kernel works without them.
  fs::copy(python.modules.at("ipykernel").parent_path() / "resources", folder,
           fs::copy_options::recursive | fs::copy_options::skip_existing, error);
  return folder;
}

fs::path remove_kernel(const KernelChoice& choice, const Environment& environment) {
  fs::path folder = kernel_folder(choice, environment);
  std::error_code error;
  if (!fs::exists(folder / "kernel.json", error))
    throw Error(fmt::format("there is no kernel in {}", printable(folder.native())));
  fs::remove_all(folder, error);
  if (error) throw Error(fmt::format("cannot remove {}: {}", printable(folder.native()), error.message()));
  return folder;
}

}  // namespace glowplug
