#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "trace/recording.hpp"

namespace glowplug::trace {

// What /proc says of a thread that is asleep.
struct SleepingThread {
  bool is_uninterruptible = false;
  std::string system_call;      // the file `syscall`: a number and its arguments; -1 in a page fault; "" if refused
  std::string kernel_function;  // the file `wchan`
  std::function<std::string(std::uint64_t descriptor)> file_open_as;
  std::function<std::string(std::uint64_t address)> text_at;
};

struct Cause {
  Reason reason = Reason::other;
  std::string file;
};

// The state alone cannot tell: FUSE sleeps as lightly as a pipe does, and the GPU driver as heavily as a disk.
Cause cause_of_sleep(const SleepingThread& thread);

}  // namespace glowplug::trace
