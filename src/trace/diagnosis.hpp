#pragma once

#include "trace/surroundings.hpp"

namespace glowplug::trace {

// The causes that the measured waits point to: errors first, then by seconds.
Findings diagnose(const Result& result, const Surroundings& around);

}  // namespace glowplug::trace
