// The libraries that a run opens for itself.
#include "probe/python/loads.hpp"

#include <cerrno>
#include <climits>
#include <cstdio>

#include "probe/python/interrupting.hpp"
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

const char* notice_load(const char* name, const void* caller) {
  if (load_listener == nullptr || !may_interrupt(caller)) return name;
  const int error = errno;
  const int state = PyGILState_Ensure();  // once there has been a second interpreter, the check always says yes
  const bool is_refused =
      load_listener != nullptr && tell_agent(load_listener, Py_BuildValue("(yy)", name, library_at(caller)));
  static char unknown_name[PATH_MAX];
  if (is_refused) std::snprintf(unknown_name, sizeof unknown_name, "%s ", name);
  PyGILState_Release(state);
  errno = error;
  return is_refused ? unknown_name : name;
}

void add_loads(PyObject* module) {
  define(module, "watch_loads", watch_loads);
}

}  // namespace glowplug::probe
