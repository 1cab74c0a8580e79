// Where an old glibc's RTLD_NEXT does not find the function that a hook stands in front of.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

namespace glowplug::probe {

// Before glibc 2.34 some functions are in libraries of their own, which a program may load out of RTLD_NEXT's sight.
// `open` and `find` are the loader's own dlopen and dlsym.
inline void* in_part_of_libc(const char* name, void* (*open)(const char*, int), void* (*find)(void*, const char*)) {
  for (const char* part : {"libpthread.so.0", "librt.so.1", "libutil.so.1"}) {
    void* const library = open(part, RTLD_LAZY);
    if (void* function = library != nullptr ? find(library, name) : nullptr) return function;
  }
  return nullptr;
}

// Before glibc 2.36, RTLD_NEXT finds the first version of posix_spawn and posix_spawnp, which gives a file that cannot
// be run to the shell. `next` is what it found, and is kept if it is another preloaded library's.
template <typename Function>
Function* current_spawn(Function* next, const char* name) {
  void* const current = ::dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
  const bool is_first = current != nullptr && reinterpret_cast<void*>(next) == ::dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
  return is_first ? reinterpret_cast<Function*>(current) : next;
}

}  // namespace glowplug::probe
