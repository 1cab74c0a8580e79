#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "probe/old_glibc.hpp"

#define GLOWPLUG_HOOK extern "C" __attribute__((visibility("default")))
// Preloaded libraries get static thread storage, which needs no call into the loader.
#define GLOWPLUG_PER_THREAD __attribute__((tls_model("initial-exec"))) constinit thread_local

namespace glowplug::probe {

// The loader's own functions, past our hooks.
void* real_dlsym(void* handle, const char* name);
void* real_dlopen(const char* file, int mode);

// The definition that `Hook` hides. Hooks can be called before this library's constructor.
template <auto Hook>
auto* next_definition(const char* name) {
  static void* next = nullptr;
  if (next == nullptr) next = real_dlsym(RTLD_NEXT, name);
  if (next == nullptr) next = in_part_of_libc(name, real_dlopen, real_dlsym);
  return reinterpret_cast<decltype(Hook)>(next);
}

// The program must see the errno of its own calls.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// The path under which a descriptor is open.
class OpenFile {
 public:
  explicit OpenFile(int descriptor) {
    std::array<char, 32> link;
    std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
    size_ = ::readlink(link.data(), path_.data(), path_.size());
  }
  [[nodiscard]] std::string_view path() const {
    return {path_.data(), size_ > 0 ? static_cast<std::size_t>(size_) : 0};
  }

 private:
  std::array<char, 512> path_;
  ssize_t size_;
};

inline std::string_view base_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

}  // namespace glowplug::probe
