// Hands a run that has had no effect back to glowplug, in the state in which its caller started it.
#include "probe/python/restart.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "probe/python/effects.hpp"
#include "probe/python/held_output.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"

namespace glowplug::probe {
namespace {

struct {
  char** words = nullptr;  // glowplug's path, the folder, and then glowplug's arguments
  char** environment = nullptr;
  unsigned long long ignored = 0;
  unsigned long long blocked = 0;
} start;

void close_own_descriptors_on_exec() {
  struct Entry {
    std::uint64_t inode, next;
    unsigned short size;
    unsigned char type;
    char name[];
  };
  alignas(Entry) char entries[2048];
  const int folder = ::open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (long size = 0; (size = ::syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<Entry*>(entries + at)->size) {
      const char* name = reinterpret_cast<Entry*>(entries + at)->name;
      int fd = 0;
      while (*name >= '0') fd = fd * 10 + (*name++ - '0');
      if (*name == '\0') ::fcntl(fd, F_SETFD, is_inherited(fd) ? 0 : FD_CLOEXEC);
    }
  }
}

void restart() {
  if (::access(start.words[0], X_OK) != 0 || ::chdir(start.words[1]) != 0 || !discard_output()) return;
  journal(entry::Restarted{});
  close_own_descriptors_on_exec();
  for (int number = 1; number <= 64; ++number)
    std::signal(number, ((start.ignored >> (number - 1)) & 1) != 0 ? SIG_IGN : SIG_DFL);
  set_signal_mask(start.blocked);
  NEXT(execve)(start.words[0], start.words + 2, start.environment);
  NEXT(_exit)(protocol::failure_status);
}

PyObject* prepare_restart(PyObject*, PyObject* arguments) {
  PyObject *words, *environment;
  if (PyArg_ParseTuple(arguments, "SSKK", &words, &environment, &start.ignored, &start.blocked) == 0) return nullptr;
  start.words = copy_strings(view(words));
  start.environment = copy_strings(view(environment));
  static_cast<void>(NEXT(execve));
  return none();
}

PyObject* restart_for_agent(PyObject*, PyObject*) {
  restart();
  return none();
}

}  // namespace

void restart_for_open_risk() {
  if (has_had_no_effect()) restart();
}

void add_restart(PyObject* module) {
  define(module, "prepare_restart", prepare_restart);
  define(module, "restart", restart_for_agent);
}

}  // namespace glowplug::probe
