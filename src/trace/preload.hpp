#pragma once

#include "base/environment.hpp"
#include "base/fd.hpp"

namespace glowplug::trace {

// Adds the recording probe to LD_PRELOAD. If no folder can hold a library, the probe lives in the descriptor that is
// returned, which must then stay open.
[[nodiscard]] Fd add_recording_probe(Environment& environment);

// The name by which other processes can open one of our descriptors.
std::string path_for_others(const Fd& file);

}  // namespace glowplug::trace
