#pragma once

#include "base/text.hpp"

namespace glowplug {

// Brings what importing these modules and libraries will read into the page cache, many at a time, in order.
// It returns at once if they seem to be there already.
void read_ahead(const Strings& files);

}  // namespace glowplug
