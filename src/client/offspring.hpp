#pragma once

#include "base/environment.hpp"

// Which commands the last run of a command started as its children, so that `why` can tell of them. All are given by
// id.
namespace glowplug {

// Forgets the children of this command's run before. `parent` is empty unless it is a child itself.
void note_start_among_offspring(const std::string& command, const std::string& parent, const Environment& environment);

// Children, their children and so on, each once.
Strings offspring_of(const std::string& command, const Environment& environment);

}  // namespace glowplug
