#pragma once

#include "base/environment.hpp"

namespace glowplug {

// Points Triton and CuPy at glowplug's own folder if their usual one is remote or unwritable. A place that the user
// chose is kept.
void keep_compile_caches_local(Environment& environment);

}  // namespace glowplug
