#include "client/jupyter_kernel.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/detach.hpp"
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

// What ipykernel would install. It says what the kernel can do, such as encrypt.
Json ipykernels_own_spec(const PythonInstall& python, const Environment& environment) {
  constexpr const char* script = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import json, ipykernel.kernelspec
sys.stdout.write("\0" + json.dumps(ipykernel.kernelspec.get_kernel_dict()) + "\0")
)";
  const ChildResult result = in_child(Seconds(120), [&](int output) -> int {
    release_inherited_descriptors({output});
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    exec_program(python.executable, {python.executable, "-B", "-c", script}, environment);
  });
  const Strings parts = split(result.output, '\0');
  Json spec = Json::parse(parts.size() == 3 ? parts[1] : "", nullptr, false);
  if (spec.contains("argv") && spec["argv"].is_array() && !spec["argv"].empty()) return spec;
  const std::string said = result.timed_out ? "it did not answer" : split(trim(result.output), '\n').back();
  throw Error(
      fmt::format("the ipykernel of {} does not work: {}", printable(python.executable.native()), printable(said)));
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

  Json spec = ipykernels_own_spec(python, environment);
  Json command = Json::array({link_target("/proc/self/exe"), "run", "--", python.executable.native()});
  if (python.is_at_least(3, 11)) command.push_back("-Xfrozen_modules=off");  // or the debugger misses breakpoints
  command.insert(command.end(), spec["argv"].begin() + 1, spec["argv"].end());
  spec["argv"] = command;
  spec["display_name"] =
      choice.display_name.value_or(fmt::format("Python {}.{} (glowplug)", python.major, python.minor));
  spec["metadata"]["glowplug"] = {{"version", 1}};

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
