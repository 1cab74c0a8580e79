#pragma once

#include <span>
#include <string_view>

#include "probe/python/python_api.hpp"

// Each file of this library adds its functions to the agent's `native` module. native.pyi describes them.
namespace glowplug::probe {

using Function = PyObject* (*)(PyObject * self, PyObject* arguments);

void define(PyObject* module, const char* name, Function function);

void add_audit(PyObject* module);
void add_calls(PyObject* module);
void add_channel(PyObject* module);
void add_children(PyObject* module);
void add_disk_use(PyObject* module);
void add_driver(PyObject* module);
void add_effects(PyObject* module);
void add_footprint(PyObject* module);
void add_fork_handlers(PyObject* module);
void add_held_output(PyObject* module);
void add_intercept(PyObject* module);
void add_journal(PyObject* module);
void add_language_runtimes(PyObject* module);
void add_large_allocations(PyObject* module);
void add_leaving(PyObject* module);
void add_loads(PyObject* module);
void add_namespaces(PyObject* module);
void add_native_libraries(PyObject* module);
void add_offers(PyObject* module);
void add_process(PyObject* module);
void add_questions(PyObject* module);
void add_recording(PyObject* module);
void add_restart(PyObject* module);
void add_saving(PyObject* module);
void add_variables(PyObject* module);

inline PyObject* none_object() {
  return reinterpret_cast<PyObject*>(&_Py_NoneStruct);
}

inline PyObject* none() {
  Py_IncRef(none_object());
  return none_object();
}

inline PyObject* integer(long value) {
  return Py_BuildValue("l", value);
}

inline PyObject* bytes(std::string_view content) {
  return PyBytes_FromStringAndSize(content.data(), static_cast<ssize_t>(content.size()));
}

inline std::string_view view(PyObject* bytes_object) {
  char* data = nullptr;
  ssize_t size = 0;
  PyBytes_AsStringAndSize(bytes_object, &data, &size);
  return {data, static_cast<std::size_t>(size)};
}

inline PyObject* os_error() {
  return PyErr_SetFromErrno(PyExc_OSError);
}

inline void append(PyObject* list, PyObject* new_reference) {
  PyList_Append(list, new_reference);
  Py_DecRef(new_reference);
}

// Keeps a reference to `callback`, or nothing if it is None. The old one is leaked: it may be running.
inline void remember(PyObject*& slot, PyObject* callback) {
  slot = callback == none_object() ? nullptr : callback;
  Py_IncRef(slot);
}

// CPython's own state, whose layout differs with each version. Empty if its size is not known.
std::span<void*> runtime_words();

// A list, ended by null, of lasting copies of the strings in a block where each is ended by a zero.
char** copy_strings(std::string_view block);

// Calls the agent out of sight of debuggers and profilers. An exception comes out with none of the agent's frames.
PyObject* call_agent(PyObject* function, PyObject* arguments, PyObject* keywords = nullptr);
// The same, for a place that can report no error: it is raised at the next bytecode. It takes over `arguments`,
// and says whether the answer was True.
bool tell_agent(PyObject* function, PyObject* arguments);

}  // namespace glowplug::probe
