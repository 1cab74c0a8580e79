#pragma once

#include "warm/warm.hpp"

namespace glowplug::warm {

// Has the driver compile, into its own cache, the PTX in these files that the visible GPUs would compile.
// Call it with no threads running.
KernelResult compile_kernels(const Strings& files, const Options& options);

}  // namespace glowplug::warm
