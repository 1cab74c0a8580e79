#pragma once

#include <dlfcn.h>

#include "probe/old_glibc.hpp"

namespace glowplug::probe {

inline void* hidden_definition(const char* name) {
  if (void* next = ::dlsym(RTLD_NEXT, name)) return next;
  return in_part_of_libc(name, reinterpret_cast<decltype(&::dlopen)>(::dlsym(RTLD_NEXT, "dlopen")), ::dlsym);
}

}  // namespace glowplug::probe

#define INTERPOSED extern "C" __attribute__((visibility("default")))

// The definition of a function that ours hides, looked up once.
#define NEXT_NAMED(type, text)                                                                    \
  ([] {                                                                                           \
    static type next = nullptr;                                                                   \
    if (next == nullptr) next = reinterpret_cast<type>(glowplug::probe::hidden_definition(text)); \
    return next;                                                                                  \
  }())
#define NEXT(name) NEXT_NAMED(decltype(&(name)), #name)

// Does `action`, and then what `name` does. It suits any function that takes at most six integers or pointers, which
// the action knows as a to f, and it needs no declaration of it.
using Forwarded = long (*)(long, long, long, long, long, long);
#define BEFORE(name, action)                                                        \
  INTERPOSED long before_##name(long, long, long, long, long, long) __asm__(#name); \
  long before_##name(long a, long b, long c, long d, long e, long f) {              \
    action;                                                                         \
    return NEXT_NAMED(Forwarded, #name)(a, b, c, d, e, f);                          \
  }
