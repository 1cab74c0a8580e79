#include "probe/python/module.hpp"

#include <cstdlib>
#include <utility>

namespace glowplug::probe {
namespace {

// The program's signal handlers can run, and raise, while the agent has the thread.
void raise_later() {
  static PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  const auto raise = [](void*) {
    if (type == nullptr) return 0;
    PyErr_Restore(std::exchange(type, nullptr), value, traceback);
    return -1;
  };
  Py_AddPendingCall(raise, nullptr);
}

}  // namespace

void define(PyObject* module, const char* name, Function function) {
  auto* definition = static_cast<PyMethodDef*>(std::malloc(sizeof(PyMethodDef)));
  *definition = {name, reinterpret_cast<void*>(function), takes_tuple, nullptr};
  PyObject* callable = PyCFunction_NewEx(definition, nullptr, nullptr);
  PyDict_SetItemString(module, name, callable);
  Py_DecRef(callable);
}

PyObject* call_agent(PyObject* function, PyObject* arguments, PyObject* keywords) {
  void* thread = PyThreadState_EnterTracing != nullptr ? PyThreadState_Get() : nullptr;
  if (thread != nullptr) PyThreadState_EnterTracing(thread);
  PyObject* result = PyObject_Call(function, arguments, keywords);
  if (thread != nullptr) PyThreadState_LeaveTracing(thread);
  if (result != nullptr) return result;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyException_SetTraceback(value, none_object());
  Py_DecRef(traceback);
  PyErr_Restore(type, value, nullptr);
  return nullptr;
}

void tell_agent(PyObject* function, PyObject* arguments) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_DecRef(call_agent(function, arguments));
  if (PyErr_Occurred() != nullptr) raise_later();
  Py_DecRef(arguments);
  PyErr_Restore(type, value, traceback);
}

}  // namespace glowplug::probe
