#include "probe/python/module.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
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

char** copy_strings(std::string_view block) {
  const auto count = static_cast<std::size_t>(std::ranges::count(block, '\0'));
  auto* strings = static_cast<char**>(std::calloc(count + 1, sizeof(char*)));
  auto* text = static_cast<char*>(std::malloc(block.size() + 1));
  std::memcpy(text, block.data(), block.size());
  for (std::size_t index = 0; index < count; ++index, text += std::strlen(text) + 1) strings[index] = text;
  return strings;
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

std::span<void*> runtime_words() {
  Dl_info place;
  void* symbol = nullptr;
  if (::dladdr1(_PyRuntime, &place, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return {};
  return {reinterpret_cast<void**>(_PyRuntime), static_cast<ElfW(Sym)*>(symbol)->st_size / sizeof(void*)};
}

bool tell_agent(PyObject* function, PyObject* arguments) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject* answer = call_agent(function, arguments);
  Py_DecRef(answer);
  if (PyErr_Occurred() != nullptr) raise_later();
  Py_DecRef(arguments);
  PyErr_Restore(type, value, traceback);
  return answer == reinterpret_cast<PyObject*>(&_Py_TrueStruct);
}

}  // namespace glowplug::probe
