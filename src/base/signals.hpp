#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <vector>

#include "base/fd.hpp"

namespace glowplug {

// Blocks every signal for as long as it lives, and lets them be read instead.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { unblock(); }

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] std::vector<signalfd_siginfo> take_pending() const;
  // For a fork that is about to exec.
  void unblock() const;

 private:
  sigset_t before_{};
  Fd fd_;
};

// Default dispositions, and nothing blocked.
void reset_signals();

}  // namespace glowplug
