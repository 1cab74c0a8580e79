#include "trace/traced_child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>

#include "base/error.hpp"
#include "base/process.hpp"

namespace glowplug::trace {
namespace {

bool descends_from(int pid, int ancestor) {
  while (pid > 1 && pid != ancestor) pid = process_state(pid).value_or(ProcessState()).parent;
  return pid == ancestor;
}

}  // namespace

TracedChild::TracedChild(const std::string& program, const Strings& command, const Environment& environment,
                         bool output_to_stderr) {
  sigemptyset(&handled_);
  sigaddset(&handled_, SIGCHLD);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    struct sigaction current{};
    ::sigaction(number, nullptr, &current);
    if (current.sa_handler != SIG_IGN) sigaddset(&handled_, number);  // as under nohup
  }
  const struct sigaction default_action{};  // if SIGCHLD were ignored, the child's status would be lost
  ::sigaction(SIGCHLD, &default_action, &old_child_action_);
  ::sigprocmask(SIG_BLOCK, &handled_, &old_mask_);
  Pipe failure = make_pipe();
  pid_ = fork_child([&]() -> int {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::sigaction(SIGCHLD, &old_child_action_, nullptr);
    ::sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
    if (output_to_stderr) ::dup2(STDERR_FILENO, STDOUT_FILENO);
    try {
      exec_program(program, command, environment);
    } catch (const Error& error) {
      write_all(failure.write.get(), error.what());
      return error.status();
    }
  });
  start_failure_ = std::move(failure.read);
}

TracedChild::~TracedChild() {
  const timespec no_time{};
  while (::sigtimedwait(&handled_, nullptr, &no_time) > 0) {
  }
  ::sigaction(SIGCHLD, &old_child_action_, nullptr);
  ::sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

bool TracedChild::wait(Seconds longest) {
  const auto nanoseconds = static_cast<long>(longest.count() * 1e9);
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  siginfo_t signal{};
  const int number = ::sigtimedwait(&handled_, &signal, &limit);
  if (number <= 0) return false;
  if (number == SIGCHLD) {
    if (int status = 0; !wait_status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) wait_status_ = status;
    return false;
  }
  // The terminal's signals have reached the command as well. Of a hang-up, only a session's leader hears.
  const bool is_from_terminal = signal.si_code == SI_KERNEL && (number != SIGHUP || ::getsid(0) != ::getpid());
  if (!is_from_terminal && signal.si_pid != pid_ && !wait_status_) ::kill(pid_, number);
  return number != SIGUSR1 && number != SIGUSR2;
}

void TracedChild::end(const std::set<int>& others, bool gently) {
  if (wait_status_) return;
  std::map<int, unsigned long long> doomed;  // with their start times, in case an id is used again
  for (const int pid : others) {
    const auto state = process_state(pid);
    if (state && pid != pid_ && descends_from(pid, pid_)) doomed[pid] = state->start_ticks;
  }
  for (const int number : {SIGTERM, SIGKILL}) {
    if (number == SIGTERM && !gently) continue;
    if (!wait_status_) ::kill(pid_, number);
    for (const auto& [pid, start_ticks] : doomed) {
      if (process_state(pid).value_or(ProcessState()).start_ticks == start_ticks) ::kill(pid, number);
    }
    for (const Instant deadline = now() + Seconds(1); !wait_status_ && now() < deadline;) wait(Seconds(0.05));
  }
  if (!wait_status_) wait_status_ = SIGKILL;
}

void TracedChild::check_start() {
  if (!wait_status_ || !wait_readable(start_failure_.get(), now())) return;
  const std::string message = read_to_end(start_failure_.get());
  if (!message.empty()) throw Error(message, shell_status(*wait_status_));
}

}  // namespace glowplug::trace
