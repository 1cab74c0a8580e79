#include "host/enabling.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/file_stamp.hpp"
#include "probe/protocol.hpp"

extern "C" const char glowplug_enabling_code[];

namespace glowplug {
namespace {

// It sorts first, since the .pth files before it are read again after the exec.
constexpr const char* file_name = "00-glowplug.pth";
constexpr std::string_view heading =
    "# Written by `glowplug enable`. `glowplug disable` removes it, and so may you.\n# ";

// In ASCII, since Python reads a .pth file in the locale's encoding.
std::string escaped(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '\\' && byte != '\'';
    text += is_plain ? std::string(1, static_cast<char>(byte)) : byte == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
  }
  return text;
}

std::string text_for(const std::string& glowplug) {
  const std::string_view source = glowplug_enabling_code;
  Strings lines = split(source.substr(source.find("\nimport ")), '\n');
  std::erase_if(lines, [](const auto& line) { return line.empty() || trim(line).starts_with('#'); });
  const FileStamp stamp = FileStamp::of(glowplug.c_str());
  // Whatever goes wrong, Python starts as it would have.
  lines.push_back(fmt::format("try: start(os.fsdecode(b'{}'), ({}, {}), \"{}\", \"{}\")\nexcept Exception: pass",
                              escaped(glowplug), stamp.size, stamp.modified_ns, protocol::enabled_title,
                              protocol::follow_variable));
  return fmt::format("{}{}\nimport sys; exec('{}', {{}})\n", heading, escaped(glowplug), escaped(join(lines, "\n")));
}

std::optional<fs::path> own_site_folder(const PythonInstall& python) {
  for (fs::path folder : python.search_path) {
    const bool is_site = folder.filename() == "site-packages" || folder.filename() == "dist-packages";
    if (is_site && folder.native().starts_with((python.prefix / "").native())) return folder;
  }
  return std::nullopt;
}

bool is_ours(const fs::path& file) {
  return first_bytes(file, heading.size()) == heading;
}

void refuse_if_foreign(const fs::path& file) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(file, ignored)) && !is_ours(file))
    throw Error(printable(file.native()) + " was not written by glowplug, so it is left as it is");
}

// The file that this Python reads as it starts, if there is one.
std::optional<fs::path> enabling_file_of(const PythonInstall& python) {
  for (const fs::path folder : python.search_path) {
    if (folder.native().ends_with("-packages") && is_ours(folder / file_name)) return folder / file_name;
  }
  return std::nullopt;
}

}  // namespace

bool seems_enabled(const fs::path& program) {
  const fs::path libraries = program.parent_path() / "../lib";
  return std::ranges::any_of(list_folder(libraries), [&](const auto& name) {
    return name.starts_with("python") && is_ours(libraries / name / "site-packages" / file_name);
  });
}

std::string enabling_state(const PythonInstall& python) {
  const auto file = enabling_file_of(python);
  if (!file) return "off";
  const std::string glowplug = split(try_read_file(*file).value_or("") + "\n\n", '\n')[1].substr(2);
  if (glowplug == escaped(link_target("/proc/self/exe"))) return "on";
  if (::access(glowplug.c_str(), X_OK) == 0) return "on, through " + glowplug;
  return fmt::format("off, since {} is gone; run `glowplug enable` again", glowplug);
}

fs::path enable(const PythonInstall& python) {
  const std::string name = printable(python.executable.native());
  if (!python.is_at_least(3, 8) || python.is_at_least(3, 16) || !python.cache_tag.starts_with("cpython"))
    throw Error(fmt::format("{} is Python {}, and glowplug prepares CPython 3.8 to 3.15", name, python.version));
  const auto folder = own_site_folder(python);
  if (!folder)
    throw Error(name + " has no site-packages folder of its own. Make a virtual environment, and enable that.");
  fs::path file = *folder / file_name;
  refuse_if_foreign(file);
  // A Python that starts meanwhile must not read half a line. Whoever may read the folder may read the file.
  std::string draft = *folder / ".glowplug-XXXXXX";
  const Fd written(::mkostemp(draft.data(), O_CLOEXEC));
  if (written && write_all(written.get(), text_for(link_target("/proc/self/exe"))) &&
      ::fchmod(written.get(), 0644) == 0 && ::rename(draft.c_str(), file.c_str()) == 0) {
    return file;
  }
  const Error error = errno_error("cannot write " + printable(file.native()));
  if (written) ::unlink(draft.c_str());
  throw Error(fmt::format("{}. Without write access, put `glowplug` before the command.", error.what()));
}

std::optional<fs::path> disable(const PythonInstall& python) {
  const auto folder = own_site_folder(python);
  if (folder) refuse_if_foreign(*folder / file_name);
  if (!folder || !is_ours(*folder / file_name)) {
    if (const auto other = enabling_file_of(python))
      throw Error(printable(other->native()) + " belongs to the Python that this one is made from. Disable that one.");
    return std::nullopt;
  }
  fs::path file = *folder / file_name;
  if (::unlink(file.c_str()) != 0) throw errno_error("cannot remove " + printable(file.native()));
  return file;
}

PythonInstall python_to_enable(const std::optional<std::string>& program, const Environment& environment) {
  const auto chosen = program ? program : default_python(environment);
  if (!chosen) throw Error("there is no python on PATH; name one with --python");
  return ask_python({.program = *chosen, .script_folder = "/", .flags = {"-E", "-s"}}, environment);
}

}  // namespace glowplug
