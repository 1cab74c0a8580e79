#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/environment.hpp"

namespace glowplug {

// The file that a shell would run for `name`. Throws with a shell's message and status (126 or 127).
std::string find_program(const std::string& name, const Environment& environment);

// Becomes the program, as a shell would: a file with no "#!" line goes to /bin/sh. Throws as find_program does.
[[noreturn]] void exec_program(const std::string& path, const Strings& arguments, const Environment& environment);

// Runs `body` in a fork, which exits with what it returns and never comes back into the caller's code.
pid_t fork_child(const std::function<int()>& body);

// Waits for a child and returns its wait status.
int reap(pid_t child);

// A wait status as `$?` shows it.
int shell_status(int wait_status);

// Ends this process in the way that the wait status describes, by the same signal if there was one.
[[noreturn]] void exit_like(int wait_status);

rlim_t soft_limit(int resource);

struct ChildResult {
  std::string output;
  int wait_status = 0;
  bool timed_out = false;
  [[nodiscard]] bool succeeded() const { return !timed_out && wait_status == 0; }
};

// Runs `body` in a fork and collects what it writes to the descriptor that it is given. At the time limit the
// child is killed and not waited for, since a process that is stuck in a driver may never end.
ChildResult in_child(Seconds limit, const std::function<int(int output)>& body);

// The part of /proc/PID/stat that glowplug needs.
struct ProcessState {
  char state = '?';
  pid_t parent = 0;
  int terminal = 0;
  unsigned long long start_ticks = 0;  // tells a process from a later one with the same id
  double cpu_seconds = 0;
  double resident_mib = 0;
  [[nodiscard]] bool has_ended() const { return state == 'Z' || state == 'X'; }
};
std::optional<ProcessState> process_state(pid_t pid);
std::optional<uid_t> process_owner(pid_t pid);

}  // namespace glowplug
