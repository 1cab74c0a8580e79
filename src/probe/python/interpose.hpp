#pragma once

#include <dlfcn.h>

#define INTERPOSED extern "C" __attribute__((visibility("default")))

// The definition of a libc function that ours hides, looked up once.
#define NEXT(name)                                                                            \
  ([] {                                                                                       \
    static decltype(&(name)) next = nullptr;                                                  \
    if (next == nullptr) next = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    return next;                                                                              \
  }())
