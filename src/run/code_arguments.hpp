#pragma once

#include "run/request.hpp"

namespace glowplug {

// What decides which of the user's code a tool such as pytest or torchrun runs, and how it watches that code.
// Another choice is another program, whose own imports and variables have yet to be seen.
Strings code_arguments(const Request& request);

}  // namespace glowplug
