// These functions run between vfork and exec, so they allocate nothing and ask nothing of the loader.
#include "probe/follow/starting.hpp"

#include <alloca.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "probe/follow/hosts.hpp"
#include "probe/follow/traces.hpp"
#include "probe/old_glibc.hpp"
#include "probe/protocol.hpp"
#include "probe/python/interpose.hpp"

namespace glowplug::probe {
namespace {

using Words = char* const*;

char* follower = nullptr;
char* trail_entry = nullptr;

struct Libc {
  decltype(&::execve) execve;
  decltype(&::execvpe) execvpe;
  decltype(&::posix_spawn) posix_spawn;
  decltype(&::posix_spawnp) posix_spawnp;
};

Libc libc() {
  static Libc found = {};
  if (found.posix_spawnp == nullptr) {
    found = {NEXT(execve), NEXT(execvpe), current_spawn(NEXT(posix_spawn), "posix_spawn"),
             current_spawn(NEXT(posix_spawnp), "posix_spawnp")};
  }
  return found;
}

// Whether the file that libc will find for this name can take the follower.
bool finds_a_host(const char* name) {
  if (std::strchr(name, '/') != nullptr) return hosts::can_take_follower(name);
  const char* folders = value_in(environ, "PATH");
  char path[PATH_MAX];
  for (const char* folder = folders != nullptr ? folders : "/bin:/usr/bin";; ++folder) {
    const char* end = ::strchrnul(folder, ':');
    const std::size_t length = end - folder;
    if (length + std::strlen(name) + 2 > sizeof path) return false;
    char* rest = static_cast<char*>(::mempcpy(path, folder, length));
    ::stpcpy(::stpcpy(rest, length > 0 ? "/" : ""), name);
    if (::access(path, X_OK) == 0) return hosts::can_take_follower(path);
    folder = end;
    if (*folder == '\0') return false;
  }
}

// The loader's own reports would name the follower.
bool must_stay_as_it_is(Words variables) {
  const char* names[] = {protocol::follow_variable, protocol::probe_variable, "LD_DEBUG", "LD_TRACE_LOADED_OBJECTS"};
  return std::ranges::any_of(names, [&](const char* name) { return value_in(variables, name) != nullptr; });
}

// Calls `start`, which returns an error number, with the variables to use.
int followed(const char* name, bool (*is_host)(const char*), Words variables, const auto& start) {
  before_starting_a_program();
  if (follower == nullptr) return start(variables);
  constexpr std::size_t most_on_the_stack = 2048;
  std::size_t count = 0;
  while (variables != nullptr && variables[count] != nullptr) ++count;
  const char* others = value_in(variables, "LD_PRELOAD");
  const std::size_t length = others != nullptr ? std::strlen(others) : 0;
  // After a chroot, a change of user or `cache clear`, the follower may be out of reach.
  if (std::max(count, length) > most_on_the_stack || must_stay_as_it_is(variables) || !is_host(name) ||
      ::getuid() != ::geteuid() || ::getgid() != ::getegid() || ::access(follower, R_OK) != 0) {
    return start(variables);
  }
  constexpr char prefix[] = "LD_PRELOAD=";
  auto* preload = static_cast<char*>(alloca(sizeof prefix + length + 1 + std::strlen(follower)));
  char* end = ::stpcpy(preload, prefix);
  ::stpcpy(others != nullptr ? ::stpcpy(::stpcpy(end, others), ":") : end, follower);
  auto** longer = static_cast<char**>(alloca((count + 3) * sizeof(char*)));
  char** last = std::transform(variables, variables + count, longer,
                               [&](char* entry) { return entry + sizeof prefix - 1 == others ? preload : entry; });
  if (others == nullptr) *last++ = preload;
  *last++ = trail_entry;
  *last = nullptr;
  const int error = start(longer);
  return error == E2BIG ? start(variables) : error;
}

bool is_a_host(const char* path) {
  return hosts::can_take_follower(path);
}

int exec_followed(const char* name, bool searches, Words arguments, Words variables) {
  errno = followed(name, searches ? finds_a_host : is_a_host, variables, [&](Words chosen) {
    (searches ? libc().execvpe : libc().execve)(name, arguments, chosen);
    return errno;
  });
  return -1;
}

enum class List { plain, searches, has_variables };

int exec_list(List kind, const char* name, const char* first, va_list rest) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t index = 1; index <= count; ++index) arguments[index] = va_arg(rest, char*);
  return exec_followed(name, kind == List::searches, arguments,
                       kind == List::has_variables ? va_arg(rest, Words) : environ);
}

// As POSIX asks of system(): the terminal's signals are ignored while any thread waits for a shell.
class ShellSignals {
 public:
  ShellSignals() {
    const struct sigaction ignore{{SIG_IGN}};
    ::sigemptyset(&to_reset);
    ::pthread_mutex_lock(&lock);
    for (Saved& each : saved) {
      if (waiting == 0) ::sigaction(each.number, &ignore, &each.action);
      if (each.action.sa_handler != SIG_IGN) ::sigaddset(&to_reset, each.number);
    }
    ++waiting;
    ::pthread_mutex_unlock(&lock);
    sigset_t child;
    ::sigemptyset(&child);
    ::sigaddset(&child, SIGCHLD);
    ::sigprocmask(SIG_BLOCK, &child, &mask);
  }
  ShellSignals(const ShellSignals&) = delete;
  ShellSignals& operator=(const ShellSignals&) = delete;
  ~ShellSignals() {
    ::pthread_mutex_lock(&lock);
    --waiting;
    for (const Saved& each : saved) {
      if (waiting == 0) ::sigaction(each.number, &each.action, nullptr);
    }
    ::pthread_mutex_unlock(&lock);
    ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  }

  sigset_t to_reset{};
  sigset_t mask{};

 private:
  struct Saved {
    int number;
    struct sigaction action;
  };
  static inline pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static inline Saved saved[] = {{SIGINT}, {SIGQUIT}};
  static inline int waiting = 0;
};

// libc's own system() starts the shell by a call that cannot be interposed.
int run_shell(const char* command) {
  const ShellSignals signals;
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &signals.mask);
  ::posix_spawnattr_setsigdefault(&attributes, &signals.to_reset);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  const char* arguments[] = {"sh", "-c", command, nullptr};
  pid_t shell = 0;
  const int error = ::posix_spawn(&shell, "/bin/sh", nullptr, &attributes, const_cast<Words>(arguments), environ);
  ::posix_spawnattr_destroy(&attributes);
  int status = W_EXITCODE(127, 0);
  if (error != 0) errno = error;
  return error != 0 || TEMP_FAILURE_RETRY(::waitpid(shell, &status, 0)) == shell ? status : -1;
}

}  // namespace

const char* follow(std::string_view trail) {
  static_cast<void>(libc());
  const int size = static_cast<int>(trail.size());
  const char* start = trail.data();
  const bool is_kept = size > 0 && ::asprintf(&trail_entry, "%s=\n%.*s", protocol::follow_variable, size, start) > 0;
  return follower = is_kept ? ::strndup(start, trail.find('\n')) : nullptr;
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

INTERPOSED int execve(const char* path, Words arguments, Words variables) noexcept {
  return exec_followed(path, false, arguments, variables);
}

INTERPOSED int execv(const char* path, Words arguments) noexcept {
  return exec_followed(path, false, arguments, environ);
}

INTERPOSED int execvpe(const char* name, Words arguments, Words variables) noexcept {
  return exec_followed(name, true, arguments, variables);
}

INTERPOSED int execvp(const char* name, Words arguments) noexcept {
  return exec_followed(name, true, arguments, environ);
}

#define EXEC_LIST(function, kind)                                              \
  INTERPOSED int function(const char* name, const char* first, ...) noexcept { \
    va_list rest;                                                              \
    va_start(rest, first);                                                     \
    const int result = exec_list(kind, name, first, rest);                     \
    va_end(rest);                                                              \
    return result;                                                             \
  }
EXEC_LIST(execl, List::plain)
EXEC_LIST(execlp, List::searches)
EXEC_LIST(execle, List::has_variables)

INTERPOSED int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, Words arguments, Words variables) {
  return followed(path, is_a_host, variables, [&](Words chosen) {
    return libc().posix_spawn(child, path, actions, attributes, arguments, chosen);
  });
}

INTERPOSED int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                            const posix_spawnattr_t* attributes, Words arguments, Words variables) {
  return followed(name, finds_a_host, variables, [&](Words chosen) {
    return libc().posix_spawnp(child, name, actions, attributes, arguments, chosen);
  });
}

INTERPOSED int system(const char* command) {
  before_starting_a_program();
  return follower != nullptr && command != nullptr ? run_shell(command) : NEXT(system)(command);
}
