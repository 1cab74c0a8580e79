// Wrappers that add no Python frame, so that tracebacks, stack levels and sys._getframe() see what they always see.
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

PyObject* call_original(PyObject* parts, PyObject* arguments, PyObject* keywords) {
  PyObject* result = PyObject_Call(PyList_GetItem(parts, 0), arguments, keywords);
  PyObject* after = PyList_GetItem(parts, 2);
  if (after == none_object()) return result;

  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject* outcome = Py_BuildValue("(OO)", arguments, result != nullptr ? result : none_object());
  Py_IncRef(after);
  PyObject* answer = call_agent(after, outcome);
  Py_DecRef(after);
  Py_DecRef(outcome);
  Py_DecRef(answer);
  if (result == nullptr) PyErr_Restore(type, value, traceback);
  if (answer != nullptr) return result;
  Py_DecRef(result);  // Ctrl-C arrived while the agent was running
  return nullptr;
}

// `parts` is the list [original, before, after]. The agent switches a wrapper off by putting None in it.
PyObject* call_wrapped(PyObject* parts, PyObject* arguments, PyObject* keywords) {
  PyObject* before = PyList_GetItem(parts, 1);
  if (before == none_object()) return call_original(parts, arguments, keywords);
  Py_IncRef(before);
  PyObject* verdict = call_agent(before, arguments, keywords);
  Py_DecRef(before);
  if (verdict == nullptr) return nullptr;
  PyObject* result = nullptr;
  if (verdict == none_object()) {
    result = call_original(parts, arguments, keywords);
  } else if (PyTuple_Size(verdict) == 2) {
    result = call_original(parts, PyTuple_GetItem(verdict, 1), keywords);
  } else {
    result = PyTuple_GetItem(verdict, 0);
    Py_IncRef(result);
  }
  Py_DecRef(verdict);
  return result;
}

PyObject* wrap(PyObject*, PyObject* arguments) {
  static PyMethodDef definition{"wrapper", reinterpret_cast<void*>(call_wrapped), takes_tuple | takes_keywords,
                                nullptr};
  PyObject* parts = nullptr;
  int is_method = 0;
  if (PyArg_ParseTuple(arguments, "Op", &parts, &is_method) == 0) return nullptr;
  PyObject* wrapper = PyCFunction_NewEx(&definition, parts, nullptr);
  if (is_method == 0) return wrapper;
  PyObject* method = PyInstanceMethod_New(wrapper);
  Py_DecRef(wrapper);
  return method;
}

PyObject* set_tracked(PyObject*, PyObject* arguments) {
  PyObject* object = nullptr;
  int tracked = 0;
  if (PyArg_ParseTuple(arguments, "Op", &object, &tracked) == 0) return nullptr;
  PyObject_GC_UnTrack(object);
  if (tracked != 0) PyObject_GC_Track(object);
  return none();
}

}  // namespace

void add_intercept(PyObject* module) {
  define(module, "wrap", wrap);
  define(module, "set_tracked", set_tracked);
}

}  // namespace glowplug::probe
