#pragma once

#include <csignal>
#include <set>

namespace glowplug {

// The keeper's children that have been killed, or have finished, and have not been reaped yet.
class Reaper {
 public:
  void kill(pid_t pid) {
    if (pid > 0 && ::kill(pid, SIGKILL) == 0) dying_.insert(pid);
  }
  void note_reaped(pid_t pid) { dying_.erase(pid); }
  [[nodiscard]] bool is_waiting() const { return !dying_.empty(); }

 private:
  std::set<pid_t> dying_;
};

}  // namespace glowplug
