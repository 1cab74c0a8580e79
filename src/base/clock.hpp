#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace glowplug {

using Seconds = std::chrono::duration<double>;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

inline Instant now() {
  return std::chrono::steady_clock::now();
}

// As poll() wants it: rounded up, never negative, and small enough for an int.
inline int milliseconds_until(Instant deadline) {
  return static_cast<int>(std::clamp(std::ceil((deadline - now()).count() * 1000), 0.0, 2e9));
}

}  // namespace glowplug
