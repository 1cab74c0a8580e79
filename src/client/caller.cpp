#include "client/caller.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "prepare/preparer.hpp"

namespace glowplug {
namespace {

Reason unusual(const char* detail) {
  return {.id = ReasonId::unusual_caller, .detail = detail};
}

}  // namespace

std::vector<int> inherited_descriptors() {
  std::vector<int> inherited = ::access("/proc/self/fd", R_OK) == 0 ? open_descriptors() : std::vector<int>();
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
  return inherited;
}

std::optional<Reason> why_caller_must_run_plainly() {
  if (soft_limit(RLIMIT_NOFILE) < protocol::first_private_fd + 50)
    return unusual("the limit on open files is under 250");
  if (::getuid() != ::geteuid() || ::getgid() != ::getegid())
    return unusual("the real and effective user or group differ");
  return std::nullopt;
}

std::optional<Reason> why_caller_cannot_stand_in(const std::vector<int>& inherited) {
  if (adopts_orphans()) return unusual("the command adopts orphans, which a spare could not");
  if (soft_limit(RLIMIT_CPU) != RLIM_INFINITY) return unusual("a limit on CPU time would count a spare's preparation");
  if (std::ssize(inherited) >= protocol::most_passed_fds)
    return unusual("the command inherits more descriptors than a spare can take");
  return std::nullopt;
}

void add_surroundings(Invocation& invocation, const Environment& environment) {
  std::error_code ignored;
  invocation.environment = environment.entries();
  invocation.folder = fs::current_path(ignored);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) != 0) continue;
    invocation.terminals |= 1 << fd;
    invocation.window = fmt::format("{} {}", size.ws_col, size.ws_row);
  }
}

void add_signal_settings(protocol::Launch& launch) {
  sigset_t mask;
  ::sigprocmask(SIG_BLOCK, nullptr, &mask);
  for (int number = 1; number <= 64; ++number) {
    struct sigaction action{};
    const auto bit = static_cast<std::int64_t>(1ULL << (number - 1));
    if (sigismember(&mask, number) == 1) launch.blocked |= bit;
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) launch.ignored |= bit;
  }
}

void add_inherited_settings(protocol::HandOver& call) {
  call.client = ::getpid();
  call.umask = ::umask(0);
  ::umask(call.umask);
  call.oom_score = try_read_file("/proc/self/oom_score_adj").value_or("");
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
    call.limits.push_back({resource, std::to_string(soft_limit(resource))});
}

}  // namespace glowplug
