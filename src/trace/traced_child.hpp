#pragma once

#include <csignal>
#include <optional>
#include <set>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/fd.hpp"

namespace glowplug::trace {

// The command's process. While this object lives, the signals that are meant for the command do not end the tracer.
class TracedChild {
 public:
  TracedChild(const std::string& program, const Strings& command, const Environment& environment,
              bool output_to_stderr);
  TracedChild(const TracedChild&) = delete;
  TracedChild& operator=(const TracedChild&) = delete;
  ~TracedChild();

  [[nodiscard]] int pid() const { return pid_; }
  // Nothing while it runs.
  [[nodiscard]] std::optional<int> wait_status() const { return wait_status_; }

  // Returns early if the child ends or a signal comes. True if that signal asks the command to stop.
  bool wait(Seconds longest);

  // Ends the child, and those of `others` that descend from it. It does not wait for a process that cannot die.
  void end(const std::set<int>& others, bool gently);

  // Throws if it ended because the program could not be started.
  void check_start();

 private:
  sigset_t handled_{};
  sigset_t old_mask_{};
  struct sigaction old_child_action_{};
  Fd start_failure_;
  int pid_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace glowplug::trace
