#pragma once

#include "base/text.hpp"

namespace glowplug::cli {

// Takes up a run whose wrapper script has just exec'd Python. The arguments are as protocol::unwrapped_title says.
int resume_unwrapped(const Strings& arguments);

}  // namespace glowplug::cli
