#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"

namespace glowplug {

// What an interpreter, 2.7 or later, says of itself.
struct PythonInstall {
  fs::path executable;
  int major = 0;
  int minor = 0;
  std::string version;  // "3.12.4"
  fs::path prefix;
  fs::path standard_library;
  Strings search_path;    // sys.path, absolute; it starts with the script's folder
  fs::path user_site;     // empty if it is switched off
  std::string cache_tag;  // "cpython-312"; empty for Python 2
  std::string bytecode_magic;
  fs::path bytecode_prefix;  // PYTHONPYCACHEPREFIX, where the interpreter knows it
  bool writes_bytecode = true;
  std::map<std::string, fs::path> modules;  // the file that importing each name would run; absent if none

  [[nodiscard]] bool is_at_least(int wanted_major, int wanted_minor) const {
    return std::pair(major, minor) >= std::pair(wanted_major, wanted_minor);
  }
};

struct PythonQuery {
  std::string program;  // a name on PATH, or a path
  Strings modules;      // top-level names to locate; none of them is imported
  fs::path script_folder = ".";
  Strings flags;  // those of -E, -I, -P, -s and -S that the program is started with
  Seconds limit = Seconds(60);
};

// Starts the interpreter once, and writes nothing. Throws if it fails, hangs or is not Python.
PythonInstall ask_python(const PythonQuery& query, const Environment& environment);

// "python", "python3.13t" and the like.
bool is_named_python(const fs::path& program);
// The interpreter that a command starts, by its name or its "#!" line, with its flags and its script's folder.
std::optional<PythonQuery> python_of_command(const Strings& command, const Environment& environment);

// `python`, or else `python3`, on PATH.
std::optional<std::string> default_python(const Environment& environment);

// Where the interpreter looks for a source file's bytecode, and whether it would accept what is there.
fs::path bytecode_path(const PythonInstall& python, const fs::path& source);
bool has_current_bytecode(const PythonInstall& python, const fs::path& source);

}  // namespace glowplug
