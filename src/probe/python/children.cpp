// A Python that the program starts goes through glowplug too. It is the same child, since glowplug becomes it.
// These functions run between vfork and exec, so they allocate nothing.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cstring>

#include "probe/protocol.hpp"
#include "probe/python/effects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

char** route = nullptr;  // glowplug's path, the level, and the id of this command
decltype(&::execve) real_execve = nullptr;
int (*real_open)(const char*, int, ...) = nullptr;

bool is_python(const char* path) {
  const char* slash = std::strrchr(path, '/');
  if (::eaccess(path, X_OK) != 0) return false;
  char line[128] = {};
  const int file = real_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const bool is_read = file >= 0 && ::pread(file, line, sizeof line - 1, 0) > 0;
  if (file >= 0) ::close(file);
  if (!is_read || std::strncmp(line, "#!/", 3) != 0)
    return is_read && line[0] == '\177' && std::strncmp(slash != nullptr ? slash + 1 : path, "python", 6) == 0;
  *::strchrnul(line, '\n') = '\0';
  const bool names_python = std::strstr(line, "python") != nullptr;
  *::strchrnul(line, ' ') = '\0';
  return names_python && ::eaccess(line + 2, X_OK) == 0;  // or else the parent must get the error
}

// Calls `start` with the program and the arguments to use.
int routed(const char* path, char* const* arguments, const auto& start) {
  before_effect();
  if (route == nullptr || arguments == nullptr || *arguments == nullptr || !is_python(path) ||
      ::eaccess(route[0], X_OK) != 0) {
    return start(path, arguments);
  }
  constexpr std::size_t most_on_the_stack = 4096;
  std::size_t count = 0;
  while (arguments[count] != nullptr) ++count;
  if (count > most_on_the_stack) return start(path, arguments);
  const char* front[] = {protocol::child_title, route[1], route[2], path};
  auto** command = static_cast<char**>(alloca(sizeof front + (count + 1) * sizeof(char*)));
  std::memcpy(::mempcpy(static_cast<void*>(command), static_cast<void*>(front), sizeof front),
              static_cast<const void*>(arguments), (count + 1) * sizeof(char*));
  return start(route[0], command);
}

PyObject* route_children(PyObject*, PyObject* arguments) {
  real_execve = NEXT(execve);
  real_open = NEXT_NAMED(decltype(real_open), "open");
  route = copy_strings(view(PyTuple_GetItem(arguments, 0)));
  return none();
}

}  // namespace

void add_children(PyObject* module) {
  define(module, "route_children", route_children);
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

INTERPOSED int execve(const char* path, char* const arguments[], char* const environment[]) noexcept {
  return routed(path, arguments, [&](const char* program, char* const* command) {
    return (real_execve != nullptr ? real_execve : NEXT(execve))(program, command, environment);
  });
}

INTERPOSED int execv(const char* path, char* const arguments[]) noexcept {
  return execve(path, arguments, environ);
}

INTERPOSED int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, char* const arguments[], char* const environment[]) {
  return routed(path, arguments, [&](const char* program, char* const* command) {
    return NEXT(posix_spawn)(child, program, actions, attributes, command, environment);
  });
}

BEFORE(execvp, before_effect())
BEFORE(fexecve, before_effect())
BEFORE(posix_spawnp, before_effect())
