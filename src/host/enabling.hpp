#pragma once

#include "host/python_install.hpp"

// The one file by which `glowplug enable` sends an environment's Python through glowplug.
namespace glowplug {

// The file that this Python reads as it starts, if there is one.
std::optional<fs::path> enabling_file_of(const PythonInstall& python);
// The same for the usual layout of an environment, without starting its Python.
bool seems_enabled(const fs::path& program);
// "on", "off", or what is wrong.
std::string enabling_state(const PythonInstall& python);

// Each returns the file, and throws with what to do instead.
fs::path enable(const PythonInstall& python);
std::optional<fs::path> disable(const PythonInstall& python);

// The Python that --python names, or else the one on PATH, with only its own folders on its path.
PythonInstall python_to_enable(const std::optional<std::string>& program, const Environment& environment);

}  // namespace glowplug
