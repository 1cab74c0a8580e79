#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "binary/gpu_code.hpp"

namespace glowplug {

// From best to worst, so that the verdict on several files is their maximum.
enum class Verdict { none, native, jit, fails };
std::string_view name_of(Verdict verdict);

struct Target {
  int capability = 0;
  Driver driver;
};

// The image that the driver would load: the newest cubin that fits, else the newest PTX that it can compile, else null.
const Image* choose_image(const Container& container, const Target& target);

struct Judgement {
  Verdict verdict = Verdict::none;
  // What the driver would compile, as indices into GpuCode::containers, and how much PTX that is, uncompressed.
  std::vector<std::size_t> jit_containers;
  std::uint64_t ptx_bytes = 0;
  // For `fails`.
  int error = 0;      // CUDA's code: 35, 100, 209 or 222
  std::string cause;  // a clause: "its PTX has ISA 8.4, and driver 535 compiles up to 8.2"
  // The oldest driver with which it runs on this GPU, whatever the verdict with this one. Empty if none does.
  std::string least_driver;
  // Containers with kernels that this GPU cannot load, whether or not that makes the file fail.
  std::size_t missing_containers = 0;
  Strings missing_kernels;  // a sample, demangled
  // False if the file has nothing at all for this GPU, or if they are plainly other chips' variants of its kernels.
  bool missing_matters = false;
};

Judgement judge(const GpuCode& code, const Target& target);

// What cudaGetErrorString says for Judgement::error.
std::string_view cuda_error_text(int error);

// True of a library that frameworks load but call only for one rarely used feature, or only on GPUs that it supports.
// Its verdict says nothing of whether the program starts.
bool is_optional_library(std::string_view path);

}  // namespace glowplug
