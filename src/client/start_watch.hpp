#pragma once

#include "base/environment.hpp"

// The light probe that an ordinary process carries while it starts. At a terminal it prints one line if the start
// stalls on PTX, the driver or the disk. Where there is a GPU it has a library's PTX compiled on all cores
// (warm/jit_help.hpp).
namespace glowplug {

// For an environment that is about to be exec'd. The probe takes its own entries out of it before main(), and holds no
// descriptor. This does nothing if the probe would have no work or cannot be stored, and it never throws.
void add_start_watch(Environment& environment);

// Whether a program that is not Python uses CUDA, and can be trusted to load the probe and to mind it no more than
// Python does.
bool is_native_cuda_program(const std::string& path, const Environment& environment);

}  // namespace glowplug
