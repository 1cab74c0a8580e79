#pragma once

#include "base/text.hpp"

namespace glowplug {

// What CPython makes of the words before the program's own.
struct PythonOptions {
  Strings flags;          // one letter each, as in "-E", and their values
  std::string form;       // "module", "code", "script", or empty if the program comes from standard input
  std::string target;     // the module's name, the code or the script's path
  Strings argv;           // sys.argv
  bool are_usual = true;  // false for one that is unknown, lacks its value or, like --version, runs no program
};

// `command` starts with the interpreter.
PythonOptions read_python_options(const Strings& command);

}  // namespace glowplug
