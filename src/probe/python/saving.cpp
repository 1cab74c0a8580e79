// The agent's side of saving a snapshot and of resuming one.
#include "probe/python/saving.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "probe/follow/traces.hpp"
#include "probe/protocol.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"
#include "probe/snapshot/snapshot.hpp"

namespace glowplug::probe {
namespace {

int order_fd = -1;
snapshot::Failure resume_failure{};

PyObject* take_order(PyObject*, PyObject*) {
  return Py_BuildValue("(izyi)", order_fd, resume_failure.why, resume_failure.path, resume_failure.error);
}

PyObject* save(PyObject*, PyObject* arguments) {
  int file = 0;
  if (PyArg_ParseTuple(arguments, "i", &file) == 0) return nullptr;
  PyOS_BeforeFork();
  const snapshot::Outcome outcome = snapshot::save(file);
  if (outcome.kind != snapshot::Outcome::resumed) {
    PyOS_AfterFork_Parent();
    return Py_BuildValue("(si)", outcome.kind == snapshot::Outcome::saved ? "" : outcome.why, outcome.error);
  }
  hide_probe(static_cast<int>(outcome.start.words[0]));
  order_fd = static_cast<int>(outcome.start.words[1]);
  remember_start(outcome.start.count, outcome.start.arguments);
  PyOS_AfterFork_Child();
  return none();
}

PyObject* fill_holes(PyObject*, PyObject*) {
  constexpr std::size_t step = 16, largest_of_pythons = 512;
  for (std::size_t bytes = step; bytes <= largest_of_pythons; bytes += step)
    snapshot::fill_holes(PyObject_Malloc, bytes);
  snapshot::fill_holes(std::malloc, step);
  return none();
}

// Native thread pools run their fork handlers, which end their threads. No Python code runs.
PyObject* fork_natively(PyObject*, PyObject*) {
  const pid_t child = ::fork();
  return child >= 0 ? integer(child) : os_error();
}

}  // namespace

void hide_probe(int library_fd) {
  char path[32];
  std::snprintf(path, sizeof path, "/proc/self/fd/%d", library_fd);
  remove_traces(protocol::probe_variable, path);
  ::close(library_fd);
}

void keep_order(int fd) {
  order_fd = fd;
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
}

ResumeTrouble try_to_resume(int file, int library, int order, int count, char** arguments) {
  resume_failure = snapshot::resume(file, {count, arguments, environ, {library, order}});
  return std::strcmp(resume_failure.why, "collision") == 0 ? ResumeTrouble::address_is_taken : ResumeTrouble::other;
}

void add_saving(PyObject* module) {
  define(module, "take_order", take_order);
  define(module, "save", save);
  define(module, "fill_holes", fill_holes);
  define(module, "fork_natively", fork_natively);
}

}  // namespace glowplug::probe
