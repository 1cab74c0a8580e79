// Python code hands the GIL to any thread that wants it. Under a stranger's lock, that thread may then wait for the
// lock for ever; and in a new child, it is no longer there to take the GIL.
#include "probe/python/interrupting.hpp"

#include <unistd.h>

#include <atomic>
#include <string_view>

#include "probe/python/interpose.hpp"
#include "probe/python/machine_questions.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

std::atomic<int> forks_under_way = 0;

bool is_pythons_own(const void* caller) {
  const std::string_view library = library_at(caller);
  return library.empty() || library.find("/_ctypes.") != std::string_view::npos;
}

bool has_one_thread() {
  void* first = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
  return first != nullptr && PyThreadState_Next(first) == nullptr;
}

}  // namespace

bool may_call_agent() {
  return Py_IsInitialized() != 0 && PyInterpreterState_Head() == PyInterpreterState_Main();
}

bool may_interrupt(const void* caller) {
  if (!may_call_agent() || PyGILState_Check() == 0) return false;
  return (forks_under_way == 0 && has_one_thread()) || is_pythons_own(caller);
}

pid_t fork_undisturbed() {
  ++forks_under_way;
  const pid_t child = NEXT(fork)();
  forks_under_way -= child == 0 ? forks_under_way.load() : 1;
  return child;
}

}  // namespace glowplug::probe
