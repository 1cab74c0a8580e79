// What glibc and the kernel tell each other when a thread starts, and must tell each other again in a new process.
#pragma once

#include <sys/types.h>

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

// The kernel writes the number of the current CPU into glibc's rseq area, and kills a thread whose area is unmapped.
struct Rseq {
  Address area = 0;
  std::uint32_t bytes = 0;  // 0 if none was registered

  bool unregister();
  void register_again() const;
};

struct ThreadState {
  pid_t* thread_id = nullptr;
  pid_t* process_id = nullptr;  // glibc kept it until 2.25
  Address robust_list = 0;
  Rseq rseq;

  // Only for the main thread of a process that is about to end.
  bool capture();
  void restore() const;
};

}  // namespace glowplug::snapshot
