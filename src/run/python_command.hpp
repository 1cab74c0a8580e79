#pragma once

#include <optional>

#include "base/environment.hpp"
#include "host/python_options.hpp"

namespace glowplug {

// A command line of CPython, taken apart.
struct PythonCommand : PythonOptions {
  std::string executable;  // absolute, with links kept: they are what makes a venv
  Strings command;         // as Python would receive it
  std::string name;        // as the kernel would call the process
};

// What a command turns out to be, once "#!" lines are followed.
struct Recognition {
  std::optional<PythonCommand> python;
  bool is_wrapper = false;  // a shell script that is likely to exec Python, such as a pyenv shim
  std::string why_not;
};

// `path` is the file that `command` names.
Recognition recognise(const std::string& path, const Strings& command, const Environment& environment);
// For a file that is known to be CPython.
Recognition parse_python_arguments(const std::string& path, const Strings& command, const Environment& environment);

}  // namespace glowplug
