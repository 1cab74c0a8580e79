#pragma once

#include "warm/warm.hpp"

namespace glowplug::warm {

// Compiles the sources among `files` that have no current bytecode, and runs none of them. The result goes where
// Python would write it, or into glowplug's cache where Python could not or was told not to.
BytecodeResult compile_bytecode(const Strings& files, const PythonInstall& python, const Options& options);

}  // namespace glowplug::warm
