#include "probe/python/effects.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <bitset>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "probe/python/audit.hpp"
#include "probe/python/held_output.hpp"
#include "probe/python/interrupting.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

struct {
  std::atomic<bool> is_on = false;
  pid_t process = 0;
  pthread_t thread = 0;
  PyObject* listener = nullptr;  // none in an ordinary process, which only writes down when the effect came
  int excuses = 0;
  bool has_had_output = false;
  bool has_missed_one = false;
  long writes = 0;
  std::bitset<1024> inherited;
} watch;

// libc's streams write without calling anything that we could stand in front of, but the kernel counts it.
long count_of_writes() {
  char text[256] = {};
  std::snprintf(text, sizeof text, "/proc/self/task/%d/io", watch.process);
  const int file = ::open(text, O_RDONLY | O_CLOEXEC);
  const ssize_t size = file >= 0 ? ::pread(file, text, sizeof text - 1, 0) : 0;
  if (file >= 0) ::close(file);
  text[size > 0 ? size : 0] = '\0';
  const char* line = std::strstr(text, "syscw:");
  return line != nullptr ? std::strtol(line + sizeof "syscw:", nullptr, 10) : 0;
}

bool counts_now() {
  if (!watch.is_on.load(std::memory_order_relaxed) || watch.excuses > 0) return false;
  if (::pthread_equal(::pthread_self(), watch.thread) == 0) return false;
  if (::getpid() == watch.process) return true;
  watch.has_missed_one = true;  // a child of vfork shares this memory
  return false;
}

// It may start the run again, and then does not return. Otherwise: whether it wants output held back.
bool ask_agent(bool is_output) {
  if (watch.listener == nullptr || !may_call_agent()) return false;
  const int error = errno;
  ++watch.excuses;
  const int state = PyGILState_Ensure();
  const bool wants_hold = tell_agent(watch.listener, Py_BuildValue("(i)", is_output ? 1 : 0));
  PyGILState_Release(state);
  --watch.excuses;
  errno = error;
  return wants_hold;
}

void stop_watching() {
  watch.is_on = false;
  release_output();
  journal(entry::FirstEffect{});
}

PyObject* watch_effects(PyObject*, PyObject* arguments) {
  remember(watch.listener, PyTuple_GetItem(arguments, 0));
  watch.process = ::getpid();
  watch.thread = ::pthread_self();
  PyObject* fds = PyTuple_GetItem(arguments, 1);
  for (ssize_t index = 0; index < PyList_Size(fds); ++index) {
    const auto fd = static_cast<std::size_t>(PyLong_AsLong(PyList_GetItem(fds, index)));
    if (fd < watch.inherited.size()) watch.inherited[fd] = true;
  }
  if (watch.listener != nullptr) watch.writes = count_of_writes();
  watch.is_on = true;
  link_audit_hook();
  return none();
}

PyObject* excuse_effects(PyObject*, PyObject* arguments) {
  int is_start = 0;
  if (PyArg_ParseTuple(arguments, "p", &is_start) == 0) return nullptr;
  if (!watch.is_on || ::pthread_equal(::pthread_self(), watch.thread) == 0) return none();
  const bool is_outermost = watch.listener != nullptr && watch.excuses == 1 - is_start;
  if (is_start != 0) ++watch.excuses;
  if (is_outermost) {
    const long writes = count_of_writes();
    watch.has_missed_one |= is_start != 0 && writes != watch.writes;
    watch.writes = writes;
  }
  if (is_start == 0) --watch.excuses;
  return none();
}

PyObject* can_restart(PyObject*, PyObject*) {
  return integer(has_had_no_effect() ? 1 : 0);
}

PyObject* commit(PyObject*, PyObject*) {
  before_effect();
  return none();
}

}  // namespace

bool has_had_no_effect() {
  ++watch.excuses;
  const bool is_clean = watch.is_on && ::getpid() == watch.process && !watch.has_missed_one && !has_output_escaped() &&
                        count_of_writes() == watch.writes && stdin->_IO_read_end == stdin->_IO_read_base &&
                        std::feof(stdin) == 0;
  --watch.excuses;
  return is_clean;
}

bool is_watching_effects() {
  return watch.is_on;
}

bool is_inherited(long fd) {
  return static_cast<unsigned>(fd) < watch.inherited.size() && watch.inherited[static_cast<unsigned>(fd)];
}

void before_effect() {
  if (!counts_now()) return;
  ask_agent(false);
  stop_watching();
}

bool before_output(int fd, std::string_view bytes) {
  if (!counts_now()) return false;
  const bool is_first = !std::exchange(watch.has_had_output, true);
  if (is_first) journal(entry::FirstOutput{});
  if (watch.listener == nullptr) return false;
  if ((!is_first || ask_agent(true)) && hold_output(fd, bytes)) return true;
  ask_agent(false);
  watch.is_on = false;
  release_output();
  return false;
}

void add_effects(PyObject* module) {
  define(module, "watch_effects", watch_effects);
  define(module, "excuse_effects", excuse_effects);
  define(module, "can_restart", can_restart);
  define(module, "commit", commit);
}

}  // namespace glowplug::probe
