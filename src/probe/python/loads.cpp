// The libraries that a run opens for itself.
#include "probe/python/loads.hpp"

#include <cerrno>

#include "probe/python/machine_questions.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

PyObject* load_listener = nullptr;

PyObject* watch_loads(PyObject*, PyObject* arguments) {
  remember(load_listener, PyTuple_GetItem(arguments, 0));
  return none();
}

}  // namespace

void notice_load(const char* name, const void* caller) {
  // To wait for the GIL within a stranger's locks could be to wait for ever.
  if (load_listener == nullptr || Py_IsInitialized() == 0 || PyGILState_Check() == 0) return;
  const int error = errno;
  const int state = PyGILState_Ensure();  // once there has been a second interpreter, the check always says yes
  if (load_listener != nullptr) tell_agent(load_listener, Py_BuildValue("(yy)", name, library_at(caller)));
  PyGILState_Release(state);
  errno = error;
}

void add_loads(PyObject* module) {
  define(module, "watch_loads", watch_loads);
}

}  // namespace glowplug::probe
