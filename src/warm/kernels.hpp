#pragma once

#include <span>

#include "binary/gpu_code.hpp"
#include "host/kernel_cache.hpp"
#include "warm/compilers.hpp"

namespace glowplug::warm {

// Has the driver compile, into its own cache, the PTX in these files that the visible GPUs would compile.
// Call it with no threads running.
KernelResult compile_kernels(const Strings& files, const Options& options);

// Its steps.

// Empty for a library that registers no code with the CUDA runtime.
GpuCode registered_code(const std::string& path);
// Longest first, so that no long job is left to run alone at the end.
std::vector<Job> jobs_for(const Device& device, int cuda_version, const Strings& files, std::span<const GpuCode> code,
                          std::vector<Problem>& problems);
void compile_for(const Device& device, std::vector<Job>& jobs, const KernelCache& cache, const Options& options,
                 KernelResult& result);

}  // namespace glowplug::warm
