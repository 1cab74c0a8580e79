// Ends a prepared run without taking apart what the template loaded.
#include "probe/python/leaving.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "probe/loaded_objects.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/language_runtimes.hpp"
#include "probe/python/module.hpp"
#include "probe/python/protocol.hpp"

namespace glowplug::probe {
namespace {

pid_t client = 0;
pid_t program = 0;

// What to do once the run's own C exit handlers are through. Without it, the process ends in the ordinary way.
struct {
  bool is_set = false;
  bool is_early = false;
  char* libraries = nullptr;  // each path ends with a zero, and an empty one ends the list
} plan;

// Closing these waits for the GPU to be torn down, which is what the client is spared.
bool belongs_to_driver(int folder, const char* entry) {
  char target[16] = {};
  if (::readlinkat(folder, entry, target, sizeof target - 1) < 0) return false;
  return std::string_view(target).starts_with("/dev/nvidia") || std::string_view(target) == "/dev/dxg";
}

// The next command may need a lock, a port or the end of a pipe at once.
bool release_descriptors() {
  DIR* folder = ::opendir("/proc/self/fd");
  if (folder == nullptr) return false;
  while (const dirent* entry = ::readdir(folder)) {
    const int fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (entry->d_name[0] != '.' && fd != ::dirfd(folder) && !belongs_to_driver(::dirfd(folder), entry->d_name))
      ::close(fd);
  }
  return ::chdir("/") == 0;
}

template <typename Action>
void for_each_planned(const Action& action) {
  for (const char* path = plan.libraries; *path != '\0'; path += std::string_view(path).size() + 1) {
    LoadedObject::for_each_named(path, [&](const LoadedObject& library) {
      if (std::string_view(library.path) == path) action(library);
    });
  }
}

// For a client that has lost its keeper, and so cannot learn the wait status.
void journal_status(int status) {
  char text[16];
  std::snprintf(text, sizeof text, "%d", status & 0xff);
  if (::getpid() == program) journal("exit", text);
}

[[noreturn]] void leave_now(int status, bool is_early) {
  close_language_runtimes();
  journal_status(status);
  if (is_early && ::getpid() == program && release_descriptors()) {
    ::sigqueue(client, protocol::notice_signal(), {.sival_int = protocol::finished + (status & 0xff)});
  }
  ::_exit(status);
}

void after_own_exit_handlers(int status, void*) {
  // The compiler gives each library one destructor. Where several have more, only the loader knows their order.
  int with_more = 0;
  if (plan.is_set) for_each_planned([&](const auto& library) { with_more += library.destructors().size() > 1; });
  if (!plan.is_set || with_more > 1) return journal_status(status);
  for_each_planned([](const auto& library) { library.run_destructors(); });
  leave_now(status, plan.is_early);
}

PyObject* leave(PyObject*, PyObject* arguments) {
  int status = 0;
  int is_early = 0;
  if (PyArg_ParseTuple(arguments, "ip", &status, &is_early) == 0) return nullptr;
  leave_now(status, is_early != 0);
}

PyObject* leave_after_libraries(PyObject*, PyObject* arguments) {
  PyObject* paths = nullptr;
  int is_early = 0;
  if (PyArg_ParseTuple(arguments, "Sp", &paths, &is_early) == 0) return nullptr;
  auto* copy = static_cast<char*>(std::calloc(view(paths).size() + 2, 1));
  if (copy != nullptr) std::ranges::copy(view(paths), copy);
  plan = {.is_set = copy != nullptr, .is_early = is_early != 0, .libraries = copy};
  return none();
}

}  // namespace

void prepare_to_leave(pid_t client_pid) {
  client = client_pid;
  program = ::getpid();
  ::on_exit(after_own_exit_handlers, nullptr);
}

void add_leaving(PyObject* module) {
  define(module, "leave", leave);
  define(module, "leave_after_libraries", leave_after_libraries);
}

}  // namespace glowplug::probe
