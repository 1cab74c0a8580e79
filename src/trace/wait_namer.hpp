#pragma once

#include <optional>

#include "trace/blocking_call.hpp"
#include "trace/other_ends.hpp"

namespace glowplug::trace {

// A thread that is asleep on something other than the disk or the driver.
struct IdleThread {
  int pid = 0;
  std::string system_call;
  std::string kernel_function;
  const probe::ThreadNotes* notes = nullptr;  // null if it has none
  std::uint64_t awake_ns = 0;                 // it fell asleep no earlier than this
};

// Says what a thread waits for, from its system call and from what it did before.
class WaitNamer {
 public:
  struct Naming {
    Wait wait;
    // What it is polling for, if the same is found at its next sleep.
    std::optional<Wait> if_repeated;
    std::uint64_t miss_ns = 0;  // tells one attempt from the next
  };

  Naming name(const IdleThread& thread, ProcessMemory& memory);
  Wait polling_for(int pid, const probe::Setback& setback, const probe::ThreadNotes& notes);

  OtherEnds& other_ends() { return ends_; }

 private:
  Wait of_peer(const std::string& address_and_port, const probe::ThreadNotes& notes);
  Wait of_call(const IdleThread& thread, const BlockingCall& call, ProcessMemory& memory);
  Wait of_descriptors(const IdleThread& thread, const std::vector<int>& numbers);

  OtherEnds ends_;
};

}  // namespace glowplug::trace
