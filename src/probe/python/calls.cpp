// While a snapshot is built: which code each import runs, and when it asks for something that is fresh in every run.
#include <algorithm>
#include <array>
#include <cstdint>

#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

constexpr int python_call = 0;
constexpr int native_call = 4;

PyObject* run_so_far = nullptr;
PyObject* listener = nullptr;
std::array<void*, 64> fresh_functions;
std::size_t fresh_count = 0;

// A slot that two codes share only makes one of them be reported twice.
struct Slot {
  PyObject* code;
  unsigned batch;
};
std::array<Slot, 4096> seen;
unsigned batch = 1;

void on_python_call(PyObject* frame) {
  PyObject* code = PyFrame_GetCode != nullptr ? PyFrame_GetCode(frame) : PyObject_GetAttrString(frame, "f_code");
  Slot& slot = seen[(reinterpret_cast<std::uintptr_t>(code) >> 4) % seen.size()];
  if (slot.code != code || slot.batch != batch) {
    slot = {code, batch};
    append(run_so_far, Py_BuildValue("(OO)", code, PyEval_GetGlobals()));
  }
  Py_DecRef(code);
}

int on_event(PyObject*, PyObject* frame, int what, PyObject* function) {
  if (what == python_call) on_python_call(frame);
  if (what != native_call) return 0;
  void* address = PyCFunction_GetFunction(function);
  if (address == nullptr) PyErr_Clear();
  if (std::count(fresh_functions.begin(), fresh_functions.begin() + fresh_count, address) > 0)
    tell_agent(listener, Py_BuildValue("(O)", function));
  return 0;
}

PyObject* watch_calls(PyObject*, PyObject* arguments) {
  remember(listener, PyTuple_GetItem(arguments, 0));
  if (run_so_far == nullptr) run_so_far = PyList_New(0);
  PyEval_SetProfile(listener != nullptr ? on_event : nullptr, nullptr);
  return none();
}

PyObject* report_calls_of(PyObject*, PyObject* arguments) {
  void* address = PyCFunction_GetFunction(PyTuple_GetItem(arguments, 0));
  if (address == nullptr) return nullptr;
  if (fresh_count < fresh_functions.size()) fresh_functions[fresh_count++] = address;
  return none();
}

PyObject* take_calls(PyObject*, PyObject*) {
  PyObject* taken = run_so_far;
  run_so_far = PyList_New(0);
  ++batch;
  return taken;
}

}  // namespace

void add_calls(PyObject* module) {
  define(module, "watch_calls", watch_calls);
  define(module, "report_calls_of", report_calls_of);
  define(module, "take_calls", take_calls);
}

}  // namespace glowplug::probe
