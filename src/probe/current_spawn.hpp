#pragma once

#include <dlfcn.h>

namespace glowplug::probe {

// Before glibc 2.36, RTLD_NEXT finds the first version of posix_spawn and posix_spawnp, which gives a file that cannot
// be run to the shell. `next` is what it found, and is kept if it is another preloaded library's.
template <typename Function>
Function* current_spawn(Function* next, const char* name) {
  void* const current = ::dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
  const bool is_first = current != nullptr && reinterpret_cast<void*>(next) == ::dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
  return is_first ? reinterpret_cast<Function*>(current) : next;
}

}  // namespace glowplug::probe
