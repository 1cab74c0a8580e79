#pragma once

#include "cli/command.hpp"

namespace glowplug::cli {

// Parses glowplug's arguments, runs the command that they name, and returns its exit status.
int dispatch(Strings arguments);

}  // namespace glowplug::cli
