#include "base/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/files.hpp"

namespace glowplug {
namespace {

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Error cannot_run(const std::string& path, int code) {
  return Error(fmt::format("{}: {}", printable(path), std::strerror(code)),
               code == ENOENT ? exit_status::not_found : exit_status::not_executable);
}

// 0 if the file can be run, or else the errno that says why not.
int why_not_runnable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return ::access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

}  // namespace

std::string find_program(const std::string& name, const Environment& environment) {
  if (contains(name, "/")) {
    if (const int code = why_not_runnable(name)) throw cannot_run(name, code);
    return name;
  }
  std::string not_executable;
  for (const auto& folder : split(environment.get("PATH").value_or("/usr/local/bin:/usr/bin:/bin"), ':')) {
    std::string path = (folder.empty() ? "." : folder) + (folder.ends_with('/') ? "" : "/") + name;
    const int code = why_not_runnable(path);
    if (code == 0) return path;
    if (code == EACCES && not_executable.empty() && ::access(path.c_str(), F_OK) == 0) not_executable = path;
  }
  if (!not_executable.empty()) throw cannot_run(not_executable, EACCES);
  throw Error(printable(name) + ": command not found", exit_status::not_found);
}

void exec_program(const std::string& path, const Strings& arguments, const Environment& environment) {
  const auto variables = pointers_to(environment.entries());
  ::execve(path.c_str(), pointers_to(arguments).data(), variables.data());
  const int code = errno;
  if (code == ENOEXEC) {
    std::array<char, 80> start{};
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t count = ::read(file.get(), start.data(), start.size());
    if (count >= 0 && std::memchr(start.data(), 0, count) == nullptr) {
      Strings through_shell = arguments;
      through_shell.front() = path;
      through_shell.insert(through_shell.begin(), "/bin/sh");
      ::execve("/bin/sh", pointers_to(through_shell).data(), variables.data());
    }
  }
  if (code == ENOENT && ::access(path.c_str(), F_OK) == 0) {
    throw Error(printable(path) + ": cannot execute: its interpreter was not found", exit_status::not_found);
  }
  throw cannot_run(path, code);
}

pid_t fork_child(const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child < 0) throw errno_error("cannot start a process");
  if (child > 0) return child;
  int status = exit_status::own_failure;
  try {
    status = body();
  } catch (const Error& error) {
    write_all(STDERR_FILENO, fmt::format("glowplug: {}\n", error.what()));
    status = error.status();
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, fmt::format("glowplug: {}\n", error.what()));
  }
  ::_exit(status);
}

int reap(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

rlim_t soft_limit(int resource) {
  rlimit limit{};
  ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
  return limit.rlim_cur;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void exit_like(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    const int number = WTERMSIG(wait_status);
    const rlimit no_core{0, 0};  // ours would overwrite the program's
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::raise(number);
  }
  ::_exit(shell_status(wait_status));
}

ChildResult in_child(Seconds limit, const std::function<int(int)>& body) {
  Pipe pipe = make_pipe();
  const pid_t child = fork_child([&] { return body(pipe.write.get()); });
  pipe.write.reset();
  const Instant deadline = now() + limit;
  ChildResult result;
  std::array<char, 16384> block;
  while (now() < deadline && wait_readable(pipe.read.get(), deadline)) {
    const ssize_t count = ::read(pipe.read.get(), block.data(), block.size());
    if (count > 0) {
      result.output.append(block.data(), count);
    } else if (count == 0 || errno != EINTR) {
      result.wait_status = reap(child);
      return result;
    }
  }
  ::kill(child, SIGKILL);
  result.timed_out = true;
  return result;
}

std::optional<ProcessState> process_state(pid_t pid) {
  const auto text = try_read_file(fmt::format("/proc/{}/stat", pid));
  if (!text) return std::nullopt;
  // The name, in parentheses, may hold anything. The fields after it are numbered from 3 in proc(5).
  const Strings fields = words(std::string_view(*text).substr(text->rfind(')') + 1));
  if (fields.size() < 22) return std::nullopt;
  const auto field = [&](int number) { return parse_integer(fields[number - 3]).value_or(0); };
  return ProcessState{
      .state = fields[0][0],
      .parent = static_cast<pid_t>(field(4)),
      .terminal = static_cast<int>(field(7)),
      .start_ticks = static_cast<unsigned long long>(field(22)),
      .cpu_seconds = static_cast<double>(field(14) + field(15)) / static_cast<double>(::sysconf(_SC_CLK_TCK)),
      .resident_mib = static_cast<double>(field(24) * ::sysconf(_SC_PAGESIZE)) / (1 << 20),
  };
}

std::optional<uid_t> process_owner(pid_t pid) {
  struct stat status{};
  if (::stat(fmt::format("/proc/{}", pid).c_str(), &status) != 0) return std::nullopt;
  return status.st_uid;
}

}  // namespace glowplug
