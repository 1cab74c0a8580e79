#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <ctime>

namespace glowplug {

using Seconds = std::chrono::duration<double>;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

inline Instant now() {
  return std::chrono::steady_clock::now();
}

inline std::int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// As poll() wants it: rounded up, never negative, and small enough for an int.
inline int milliseconds_until(Instant deadline) {
  return static_cast<int>(std::clamp(std::ceil((deadline - now()).count() * 1000), 0.0, 2e9));
}

}  // namespace glowplug
