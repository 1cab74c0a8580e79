#include "base/signals.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace glowplug {

BlockedSignals::BlockedSignals() {
  sigset_t all;
  sigfillset(&all);
  fd_.reset(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) throw errno_error("cannot watch signals");
  ::sigprocmask(SIG_SETMASK, &all, &before_);
}

std::vector<signalfd_siginfo> BlockedSignals::take_pending() const {
  std::vector<signalfd_siginfo> pending;
  signalfd_siginfo signal{};
  while (::read(fd(), &signal, sizeof signal) == sizeof signal) pending.push_back(signal);
  return pending;
}

void BlockedSignals::unblock() const {
  ::sigprocmask(SIG_SETMASK, &before_, nullptr);
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace glowplug
