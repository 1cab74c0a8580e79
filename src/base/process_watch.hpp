#pragma once

#include <unistd.h>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "probe/syscalls.hpp"

namespace glowplug {

// Tells when a process that is not our child has ended.
class ProcessWatch {
 public:
  explicit ProcessWatch(pid_t pid) : pid_(pid), fd_(static_cast<int>(::syscall(syscalls::pidfd_open, pid, 0))) {
    if (!fd_) start_ = process_state(pid).value_or(ProcessState()).start_ticks;
  }
  // -1 on kernels before 5.3, where it must be asked from time to time.
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool has_ended() const {
    if (fd_) return wait_readable(fd_.get(), now());
    const auto state = process_state(pid_);
    return !state || state->has_ended() || state->start_ticks != start_;
  }

 private:
  pid_t pid_;
  Fd fd_;
  unsigned long long start_ = 0;
};

}  // namespace glowplug
