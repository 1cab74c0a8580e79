#pragma once

#include "binary/source.hpp"

namespace glowplug {

// Whether it is an ELF file that hands GPU code to the CUDA runtime. Only its table of sections is read, where looking
// for the code that a library loads by itself would mean reading all of it. Throws if that table is damaged.
bool registers_gpu_code(Source& source);

}  // namespace glowplug
