#pragma once

#include "base/environment.hpp"

// For `uv run --with`, uv makes a small environment that only points into its store, under a new name each time.
// Imports keep sys.prefix and sys.executable, so no later run could use a snapshot of it. It is therefore moved to a
// name that follows from its content, and a link takes its place. That name is one run's alone until uv removes the
// link.
namespace glowplug {

bool is_in_temporary_environment(const std::string& path);

// Changes nothing if the environment cannot be moved, or if other runs have all of its names.
void use_lasting_name(std::string& path, Strings& command, Environment& environment);

}  // namespace glowplug
