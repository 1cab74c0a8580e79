// Signals as the kernel sees them: libc's wrappers hide the two that it uses itself.
#pragma once

#include <csignal>
#include <cstdint>

namespace glowplug::snapshot {

using SignalMask = std::uint64_t;
constexpr SignalMask all_signals = ~SignalMask{0};

// Returns the mask that was in force.
SignalMask set_signal_mask(SignalMask mask);

class SignalState {
 public:
  void capture();
  // Puts the saved handlers back, except for signals that this process ignores. All but libc's own stay blocked.
  void restore() const;

 private:
  struct Action {
    void (*handler)(int);
    std::uint64_t flags_restorer_and_mask[3];

    [[nodiscard]] bool is_handled() const { return handler != SIG_DFL && handler != SIG_IGN; }
  };
  static constexpr int last_signal = 64;

  Action actions_[last_signal + 1]{};
  stack_t alternate_stack_{};
};

}  // namespace glowplug::snapshot
