#include "probe/snapshot/signal_state.hpp"

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {
namespace {

constexpr SignalMask mask_of(int signal) {
  return SignalMask{1} << (signal - 1);
}

// For pthread_cancel, and for setuid among threads. posix_spawn leaves them ignored in its child.
constexpr SignalMask libc_signals = mask_of(32) | mask_of(33);

}  // namespace

SignalMask set_signal_mask(SignalMask mask) {
  SignalMask previous = 0;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &previous, sizeof mask);
  return previous;
}

void SignalState::capture() {
  for (int signal = 1; signal <= last_signal; ++signal)
    kernel(SYS_rt_sigaction, signal, nullptr, &actions_[signal], sizeof(SignalMask));
  kernel(SYS_sigaltstack, nullptr, &alternate_stack_);
}

void SignalState::restore() const {
  for (int signal = 1; signal <= last_signal; ++signal) {
    Action current{};
    kernel(SYS_rt_sigaction, signal, nullptr, &current, sizeof(SignalMask));
    if (current.handler == SIG_IGN && (mask_of(signal) & libc_signals) == 0) continue;
    // The code of a handler that this process had installed is gone.
    const Action wanted = actions_[signal].is_handled() ? actions_[signal] : Action{};
    if (wanted.is_handled() || current.is_handled())
      kernel(SYS_rt_sigaction, signal, &wanted, nullptr, sizeof(SignalMask));
  }
  kernel(SYS_sigaltstack, &alternate_stack_, nullptr);
  set_signal_mask(all_signals & ~libc_signals);
}

}  // namespace glowplug::snapshot
