#pragma once

#include "cli/command.hpp"

namespace glowplug::cli {

// What may stand for the last of `words`, which follow "glowplug". The scripts in shell/ read the answer:
//   words | files | command N     only the choices; files if there is none; another command line, from word N on
//   CHOICE <tab> MEANING          any number of these
std::string complete(Strings words);

}  // namespace glowplug::cli
