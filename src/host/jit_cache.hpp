#pragma once

#include <cstdint>

#include "base/environment.hpp"
#include "host/cache_place.hpp"

namespace glowplug {

// Where the driver keeps the PTX that it has compiled, as a program with this environment would find it.
struct JitCache {
  static constexpr std::uint64_t default_limit = 1ULL << 30;
  static constexpr std::uint64_t largest_limit = 1ULL << 32;

  CachePlace place;
  bool is_disabled = false;
  std::uint64_t limit_bytes = default_limit;

  // Whether a second start would be spared the compilation, provided that the result fits.
  [[nodiscard]] bool is_usable() const { return !is_disabled && limit_bytes > 0 && place.is_writable; }
};

// Costs a few system calls and creates nothing.
JitCache find_jit_cache(const Environment& environment);

// Walks the folder.
std::uint64_t bytes_in(const JitCache& cache);

// The driver's switches are on at "1" alone: "2" and "true" are off.
bool is_driver_switch_on(const Environment& environment, std::string_view name);

}  // namespace glowplug
