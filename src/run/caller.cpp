#include "run/caller.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "probe/python/protocol.hpp"

namespace glowplug {
namespace {

rlim_t soft_limit(int resource) {
  rlimit limit{};
  ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
  return limit.rlim_cur;
}

}  // namespace

std::vector<int> inherited_descriptors() {
  std::vector<int> inherited = ::access("/proc/self/fd", R_OK) == 0 ? open_descriptors() : std::vector<int>();
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
  return inherited;
}

std::string why_caller_must_run_plainly(const std::vector<int>& inherited) {
  int is_subreaper = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  if (::getpid() == 1 || is_subreaper != 0)
    return "the command adopts orphans, so it would find glowplug's processes among its children";
  if (soft_limit(RLIMIT_CPU) != RLIM_INFINITY) return "a limit on CPU time would count the preparation";
  if (soft_limit(RLIMIT_NOFILE) < protocol::first_private_fd + 50) return "the limit on open files is under 250";
  if (inherited.size() >= protocol::most_passed_fds)
    return "the command inherits more descriptors than can be handed over";
  if (::getuid() != ::geteuid() || ::getgid() != ::getegid()) return "the real and effective user or group differ";
  return "";
}

Request describe_request(PythonCommand python, Environment environment, Settings settings) {
  Request request{.python = std::move(python),
                  .environment = std::move(environment),
                  .folder = fs::current_path(),
                  .settings = std::move(settings)};
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) != 0) continue;
    request.terminals |= 1 << fd;
    request.terminal_size = fmt::format("{} {}", size.ws_col, size.ws_row);
  }
  return request;
}

Message describe_process() {
  sigset_t mask;
  ::sigprocmask(SIG_BLOCK, nullptr, &mask);
  std::uint64_t blocked = 0;
  std::uint64_t ignored = 0;
  for (int number = 1; number <= 64; ++number) {
    struct sigaction action{};
    if (sigismember(&mask, number) == 1) blocked |= 1ULL << (number - 1);
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) ignored |= 1ULL << (number - 1);
  }
  const mode_t file_mask = ::umask(0);
  ::umask(file_mask);

  Message process;
  process.add("blocked", std::to_string(blocked)).add("ignored", std::to_string(ignored)).add("umask", file_mask);
  process.add("oom", try_read_file("/proc/self/oom_score_adj").value_or("")).add("client", ::getpid());
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
    process.add("limit", fmt::format("{} {}", resource, soft_limit(resource)));
  return process;
}

}  // namespace glowplug
