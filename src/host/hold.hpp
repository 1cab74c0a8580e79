#pragma once

#include <sys/types.h>

#include <optional>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "host/cuda_start.hpp"

// A background process that keeps the driver open, one at most per user and machine. It owns a lock on the file
// `hold` in the runtime folder, which holds "1 END": the format's version and the end in seconds since 1970.
namespace glowplug {

struct Hold {
  pid_t pid = 0;  // 0 if it runs in another process namespace
  double expires_in_s = 0;
};

std::optional<Hold> current_hold(const Environment& environment);

// Replaces the current hold, and returns once the driver is open. Throws if it does not open.
Hold start_hold(const Environment& environment, Seconds duration);

// Whether there was one.
bool release_hold(const Environment& environment);

}  // namespace glowplug
