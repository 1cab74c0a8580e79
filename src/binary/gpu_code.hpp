#pragma once

#include <string_view>
#include <vector>

#include "binary/fatbin.hpp"

namespace glowplug {

// All the GPU code of one file.
struct GpuCode {
  std::vector<Container> containers;  // in the order of the file
  Version toolkit;                    // the newest that built any of it, at the least; zero if unknown
  bool uses_runtime = false;          // a program or library, which the CUDA runtime refuses to start on an old driver
};

// True if the first bytes are those of an ELF file, a static archive, a fat binary or PTX.
bool may_hold_gpu_code(std::string_view start);
// How many bytes that needs as a rule, and for PTX that starts with a long comment.
constexpr std::uint64_t recognition_bytes = 1024;
constexpr std::uint64_t ptx_recognition_bytes = 64 << 10;

// Empty for any other kind of file. Throws if the file is damaged.
GpuCode read_gpu_code(Source& source);

}  // namespace glowplug
