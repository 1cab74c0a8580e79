#pragma once

#include "base/text.hpp"

namespace glowplug::trace {

// The variables that this Python source reads, and whose names suggest that they turn something off.
Strings switches_in(std::string_view source);

}  // namespace glowplug::trace
