// Marks where each process begins, reaches main() and starts to exit.
#include <spawn.h>
#include <unistd.h>

#include <cstdlib>

#include "probe/old_glibc.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/user_line.hpp"

namespace glowplug::probe {
namespace {

using Main = int (*)(int, char**, char**);
using Strings = char* const*;
Main program_main = nullptr;

int observed_main(int count, char** arguments, char** environment) {
  add_mark(Event::main_began, ::getpid());
  const int status = program_main(count, arguments, environment);
  add_mark(Event::exit_began, ::getpid());
  return status;
}

// The mark comes from the old program, so that the time before the new one's probe can start is known too.
template <typename Exec, typename... Arguments>
int observed_exec(Exec* exec, const char* program, Arguments... arguments) {
  Record* mark = add_mark(Event::exec, ::getpid(), program, ::getppid());
  if (mark != nullptr) store_user_line(*mark, false);
  const int result = exec(program, arguments...);
  if (mark != nullptr) mark->status = -1;
  return result;
}

template <typename Spawn, typename... Arguments>
int observed_spawn(Spawn* spawn, pid_t* child, const char* program, Arguments... arguments) {
  const std::uint64_t start_ns = monotonic_ns();
  pid_t own_place = 0;
  if (child == nullptr) child = &own_place;
  const int error = spawn(child, program, arguments...);
  Record* mark = error == 0 ? add_mark(Event::exec, *child, program, ::getpid(), start_ns) : nullptr;
  if (mark != nullptr) store_user_line(*mark, false);
  return error;
}

// Between vfork and exec the loader must not be asked.
__attribute__((constructor)) void find_exec_functions() {
  next_definition<::execve>("execve");
  next_definition<::execv>("execv");
  next_definition<::execvp>("execvp");
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): the name is libc's
GLOWPLUG_HOOK int __libc_start_main(Main main, int count, char** arguments, void* init, void* fini, void* loader_fini,
                                    void* stack_end) {
  program_main = main;
  return next_definition<__libc_start_main>("__libc_start_main")(observed_main, count, arguments, init, fini,
                                                                 loader_fini, stack_end);
}

GLOWPLUG_HOOK void exit(int status) noexcept {
  add_mark(Event::exit_began, ::getpid());
  next_definition<::exit>("exit")(status);
  __builtin_unreachable();
}

GLOWPLUG_HOOK int execve(const char* program, Strings arguments, Strings environment) noexcept {
  return observed_exec(next_definition<::execve>("execve"), program, arguments, environment);
}

GLOWPLUG_HOOK int execv(const char* program, Strings arguments) noexcept {
  return observed_exec(next_definition<::execv>("execv"), program, arguments);
}

GLOWPLUG_HOOK int execvp(const char* program, Strings arguments) noexcept {
  return observed_exec(next_definition<::execvp>("execvp"), program, arguments);
}

GLOWPLUG_HOOK int posix_spawn(pid_t* child, const char* program, const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return observed_spawn(current_spawn(next_definition<::posix_spawn>("posix_spawn"), "posix_spawn"), child, program,
                        actions, attributes, arguments, environment);
}

GLOWPLUG_HOOK int posix_spawnp(pid_t* child, const char* program, const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return observed_spawn(current_spawn(next_definition<::posix_spawnp>("posix_spawnp"), "posix_spawnp"), child, program,
                        actions, attributes, arguments, environment);
}

}  // namespace glowplug::probe
