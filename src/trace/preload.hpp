#pragma once

#include "base/environment.hpp"
#include "base/fd.hpp"

namespace glowplug::trace {

// Adds the recording probe to LD_PRELOAD. If no folder can hold a library, the probe lives in the descriptor that is
// returned, which must then stay open.
[[nodiscard]] Fd add_recording_probe(Environment& environment);

// For an environment that is about to be exec'd: the program will print one line if its start stalls on PTX JIT, the
// driver or the disk. The probe takes its own entry out of LD_PRELOAD before main(), and holds no descriptor. This does
// nothing if standard error is no terminal or the probe cannot be stored, and it never throws.
void add_stall_notice(Environment& environment);

// The name by which other processes can open one of our descriptors.
std::string path_for_others(const Fd& file);

}  // namespace glowplug::trace
