#pragma once

#include "host/python_install.hpp"

// The one file by which `glowplug enable` sends an environment's Python through glowplug.
namespace glowplug {

// Whether this Python reads glowplug's file as it starts. It goes by the usual layout, and starts nothing.
bool seems_enabled(const fs::path& program);
// "on", "off", or what is wrong.
std::string enabling_state(const PythonInstall& python);

// Each returns the file, and throws with what to do instead.
fs::path enable(const PythonInstall& python);
std::optional<fs::path> disable(const PythonInstall& python);

// The Python that --python names, or else the one on PATH, with only its own folders on its path.
PythonInstall python_to_enable(const std::optional<std::string>& program, const Environment& environment);

}  // namespace glowplug
