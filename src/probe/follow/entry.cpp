// The follower rides along with a launcher, a shell or any other program, from one exec to the next. When it finds
// itself in a Python or in srun, it hands the process back to glowplug. By then the kernel has read any "#!" line, and
// the parent has heard of any error.
#include <dlfcn.h>
#include <sys/auxv.h>

#include <climits>
#include <cstdlib>

#include "probe/follow/hosts.hpp"
#include "probe/follow/starting.hpp"
#include "probe/follow/traces.hpp"
#include "probe/protocol.hpp"
#include "probe/python/interpose.hpp"

namespace glowplug::probe {
namespace {

// A program that only embeds Python has a name of its own.
bool is_python() {
  char path[PATH_MAX] = {};
  return ::readlink("/proc/self/exe", path, sizeof path - 1) > 0 && hosts::name_in(path).starts_with("python") &&
         ::dlsym(RTLD_DEFAULT, "Py_BytesMain") != nullptr;
}

// A debugger has set its breakpoints in this very image.
bool is_being_debugged() {
  char status[1024] = {};
  const int file = ::open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  const char* line = ::read(file, status, sizeof status - 1) > 0 ? std::strstr(status, "TracerPid:\t") : nullptr;
  ::close(file);
  return line != nullptr && line[std::strlen("TracerPid:\t")] != '0';
}

// Without the words that the kernel has put before a script's own, or null if there is no telling.
char** as_given_to_exec(const char* executed, char** arguments) {
  struct stat file{};
  struct stat own{};
  if (::stat(executed, &file) != 0 || ::stat("/proc/self/exe", &own) != 0) return nullptr;
  if (file.st_dev == own.st_dev && file.st_ino == own.st_ino) return arguments;
  while (*arguments != nullptr && std::strcmp(*arguments, executed) != 0) ++arguments;
  return *arguments != nullptr ? arguments : nullptr;
}

void hand_back(char* trail, const char* executed, int count, char** arguments) {
  char** given = as_given_to_exec(executed, arguments);
  ::strsep(&trail, "\n");
  const char* glowplug = ::strsep(&trail, "\n");
  const char* level = ::strsep(&trail, "\n");
  if (given == nullptr || trail == nullptr) return;
  auto** command = static_cast<const char**>(std::calloc(count + 5, sizeof(char*)));
  std::copy(
      given, arguments + count,
      std::ranges::copy(std::initializer_list<const char*>{protocol::followed_title, level, trail, executed}, command)
          .out);
  NEXT(execve)(glowplug, const_cast<char**>(command), environ);
  std::free(static_cast<void*>(command));
}

__attribute__((constructor)) void on_load(int count, char** arguments) {
  const char* value = value_in(environ, protocol::follow_variable);
  const char* line_end = value != nullptr ? std::strchr(value, '\n') : nullptr;
  if (line_end == nullptr) return;
  const bool is_settled = line_end != value;
  char* trail = ::strdup(line_end + 1);
  const char* follower = follow(trail);
  if (follower != nullptr) remove_traces(protocol::follow_variable, follower);
  const auto* executed = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  if (hosts::name_in(executed) == "glowplug") {
    follow("");  // it chooses for itself what to follow
  } else if (!is_settled && count > 0 && (hosts::name_in(executed) == "srun" || is_python()) && !is_being_debugged()) {
    hand_back(trail, executed, count, arguments);
  }
  std::free(trail);
}

}  // namespace

void before_starting_a_program() {}

}  // namespace glowplug::probe
