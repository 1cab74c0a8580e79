#pragma once

#include "host/python_install.hpp"

// Which files there are to warm.
namespace glowplug::warm {

// The named files, and the modules, libraries and GPU code in the named folders.
Strings files_under(const Strings& paths);

// The same for an interpreter's search path, without the folder of the user's script.
Strings importable_files(const PythonInstall& python);

// Those that may hold GPU code, with the libraries that they need. Each is listed once, whatever links lead to it.
Strings code_files(const Strings& files, const Strings& named_paths, const Environment& environment);

}  // namespace glowplug::warm
