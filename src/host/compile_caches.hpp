#pragma once

#include "base/environment.hpp"

namespace glowplug {

// Where a compiler keeps its results, and the variable that moves them.
struct CacheInHome {
  const char* variable;
  const char* subfolder;
};
constexpr CacheInHome triton_cache{"TRITON_CACHE_DIR", ".triton/cache"};
constexpr CacheInHome cupy_cache{"CUPY_CACHE_DIR", ".cupy/kernel_cache"};
// Triton takes this for the home folder.
constexpr const char* triton_home_variable = "TRITON_HOME";

// Points Triton and CuPy at glowplug's own folder if their usual one is remote or unwritable. A place that the user
// chose is kept.
void keep_compile_caches_local(Environment& environment);

}  // namespace glowplug
