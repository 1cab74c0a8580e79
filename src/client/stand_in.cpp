#include "client/stand_in.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/process.hpp"
#include "probe/journal_format.hpp"

namespace glowplug {
namespace {

bool is_about_a_child(const signalfd_siginfo& signal) {
  return signal.ssi_signo == SIGCHLD && signal.ssi_code > 0;
}

void set_blocked(int number, bool is_blocked) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  ::sigprocmask(is_blocked ? SIG_BLOCK : SIG_UNBLOCK, &only, nullptr);
}

// Raising a stop throws away a SIGCONT that is pending, so while this lives each one is taken as it comes.
class ContinueCatcher {
 public:
  ContinueCatcher() {
    sender_ = nobody;
    struct sigaction action{};
    action.sa_sigaction = [](int, siginfo_t* signal, void*) { sender_ = signal->si_pid; };
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    ::sigaction(SIGCONT, &action, nullptr);
    set_blocked(SIGCONT, false);
  }
  ContinueCatcher(const ContinueCatcher&) = delete;
  ContinueCatcher& operator=(const ContinueCatcher&) = delete;
  ~ContinueCatcher() { set_blocked(SIGCONT, true); }

  static std::optional<pid_t> sender() { return sender_ != nobody ? std::optional<pid_t>(sender_) : std::nullopt; }

 private:
  static constexpr pid_t nobody = -1;
  static inline volatile std::sig_atomic_t sender_ = nobody;
};

}  // namespace

StandIn::StandIn(pid_t program, Witness& witness, const BlockedSignals& signals)
    : program_(program), first_group_(::getpgid(program)), witness_(witness), signals_(signals) {
  lifeline_.tie(program_);
  if (first_group_ > 0 && first_group_ != ::getpgrp()) witness_.group_lifeline().tie(-first_group_);
  // The program may or may not have had these. It has them blocked, so a second copy merges with the first.
  for (const auto& signal : signals_.take_pending()) {
    if (!is_about_a_child(signal)) ::kill(program_, static_cast<int>(signal.ssi_signo));
  }
}

void StandIn::let_go_of(const std::vector<int>& inherited) {
  for (const int fd : inherited) {
    if (fd != STDERR_FILENO) ::close(fd);
  }
}

void StandIn::take_signals(Instant when) {
  for (const int number : witness_.take_sightings(false)) relay_.witness_got(number, when);
  for (const auto& signal : signals_.take_pending()) {
    const auto number = static_cast<int>(signal.ssi_signo);
    const auto sender = static_cast<pid_t>(signal.ssi_pid);
    if (number == protocol::notice_signal() && sender == program_ && (signal.ssi_int & ~0xff) == protocol::finished) {
      status_ = W_EXITCODE(signal.ssi_int & 0xff, 0);
    } else if (!is_about_a_child(signal) && sender != witness_.pid() && sender != ::getpid()) {
      relay_.client_got(number, when);
    }
  }
}

void StandIn::forward(SignalRelay::Signal signal) const {
  const pid_t group = ::getpgid(program_);
  // A group's leader cannot leave it, so the bare command would still be in ours.
  const bool would_be_in_our_group = group == first_group_ || ::getpgrp() == ::getpid();
  if (!signal.was_for_group) {
    ::kill(program_, signal.number);
  } else if (group > 0 && group != ::getpgrp() && would_be_in_our_group) {
    ::killpg(group, signal.number);
  }
}

void StandIn::stop_with_program(int number) {
  const auto is_still_stopped = [&] { return process_state(program_).value_or(ProcessState()).state == 'T'; };
  take_signals(now());
  if (relay_.is_waiting_on(SIGCONT) || !is_still_stopped()) return;
  witness_.wake_client_with(program_);
  std::signal(number, SIG_DFL);
  {
    const ContinueCatcher catcher;
    // The stop is pending from here, so a SIGCONT that comes after the second look cancels it.
    if (!ContinueCatcher::sender()) ::raise(number);
    if (!ContinueCatcher::sender() && number != SIGSTOP && is_still_stopped()) {
      set_blocked(number, false);
      set_blocked(number, true);
      // The kernel does not stop an orphaned group, and would not have stopped the bare command.
      if (!ContinueCatcher::sender()) ::killpg(first_group_, SIGCONT);
    }
  }
  if (ContinueCatcher::sender().value_or(witness_.pid()) != witness_.pid()) relay_.client_got(SIGCONT, now());
  witness_.wake_client_with(0);
}

void StandIn::take_status(int status) {
  if (WIFSTOPPED(status)) {
    stop_with_program(WSTOPSIG(status));
  } else if (!status_) {
    status_ = status;
  }
}

void StandIn::look_at_program() {
  const auto state = process_state(program_);
  has_vanished_ = !state || state->has_ended();
  if (state && state->state == 'T') stop_with_program(SIGTSTP);
}

std::optional<int> StandIn::wait(Channel* keeper) {
  while (true) {
    const Instant when = now();
    take_signals(when);
    if (relay_.next_deadline().value_or(when + Seconds(1)) <= when) {
      for (const int number : witness_.take_sightings(true)) relay_.witness_got(number, when);
      take_signals(when);
    }
    for (const auto signal : relay_.take_decided(when)) forward(signal);

    int status = 0;
    if (keeper == nullptr && ::waitpid(program_, &status, WNOHANG | WUNTRACED) > 0) take_status(status);
    const Received news = keeper != nullptr ? keeper->try_receive() : Received();
    if (const auto* change = news.as<protocol::ChildChanged>()) take_status(static_cast<int>(change->wait_status));
    if (status_ || has_vanished_) return status_;
    const bool is_alone = keeper != nullptr && !*keeper;
    if (is_alone) look_at_program();

    std::array<pollfd, 3> watched{{{.fd = signals_.fd(), .events = POLLIN},
                                   {.fd = witness_.fd(), .events = POLLIN},
                                   {.fd = keeper != nullptr ? keeper->fd() : -1, .events = POLLIN}}};
    const Instant next_look = now() + Seconds(is_alone || status != 0 ? 0.02 : 3600);
    ::poll(watched.data(), watched.size(), milliseconds_until(relay_.next_deadline().value_or(next_look)));
  }
}

}  // namespace glowplug
