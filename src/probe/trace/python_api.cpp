#include "probe/trace/python_api.hpp"

#include <cstdint>
#include <cstdlib>

#include "probe/trace/hooking.hpp"

namespace glowplug::probe::python {

Api api;

namespace {

template <typename T>
bool find(T& place, const char* name) {
  place = reinterpret_cast<T>(real_dlsym(RTLD_DEFAULT, name));
  if (place == nullptr) ::dlerror();
  return place != nullptr;
}

// The code type describes its own fields.
PythonLayout layout_of(int version) {
  struct Member {
    const char* name;
    int type;
    long offset;
    int flags;
    const char* documentation;
  };
  const auto offset_of = [](std::string_view name) -> std::uint16_t {
    const auto* member = field<const Member*>(api.PyCode_Type, 240);  // tp_members
    while (member->name != nullptr && member->name != name) ++member;
    return member->offset;
  };
  if (offset_of("co_filename") == 0) return {};
  return {.version = version,
          .code_type = reinterpret_cast<std::uint64_t>(api.PyCode_Type),
          .file_name = offset_of("co_filename"),
          .function_name = offset_of("co_name"),
          .qualified_name = offset_of("co_qualname"),
          .first_line = offset_of("co_firstlineno"),
          .line_table = offset_of(version < 310 ? "co_lnotab" : "co_linetable"),
          .instructions = static_cast<std::uint16_t>(field<long>(api.PyCode_Type, 32))};  // tp_basicsize
}

}  // namespace

bool load() {
#define FIND(name) find(api.name, #name)
  const bool is_complete =
      FIND(Py_GetVersion) && FIND(Py_IsInitialized) && FIND(Py_DecRef) && FIND(Py_BuildValue) && FIND(PyErr_Clear) &&
      FIND(PyGILState_GetThisThreadState) && FIND(PyImport_ImportModule) && FIND(PyImport_GetModuleDict) &&
      FIND(PyCFunction_NewEx) && FIND(PyObject_Call) && FIND(PyObject_GetAttrString) && FIND(PyObject_SetAttrString) &&
      FIND(PyObject_IsTrue) && FIND(PyTuple_GetItem) && FIND(PyModule_GetDict) && FIND(PyDict_GetItemString) &&
      FIND(PyDict_Size) && FIND(PyFrame_GetLineNumber) && FIND(PyCode_Addr2Line) && FIND(PyCode_Type);
  if (!is_complete) return false;
  char* rest = nullptr;
  const long major = std::strtol(api.Py_GetVersion(), &rest, 10);
  const int version = static_cast<int>(major * 100 + std::strtol(rest + 1, nullptr, 10));
  // Up to 3.6 the flag is raised first and the thread's state is filed late; since then it is the other way round.
  if (version < 307 ? api.Py_IsInitialized() == 0 : api.PyGILState_GetThisThreadState() == nullptr) return false;
  if (major >= 3) FIND(PyInstanceMethod_New);
#undef FIND
  // Free-threaded and reference-tracing builds keep the type elsewhere.
  const void* type_type = nullptr;
  if (version <= 315 && find(type_type, "PyType_Type") && type_of(api.PyCode_Type) == type_type) {
    find(api.string_type, major >= 3 ? "PyUnicode_Type" : "PyString_Type");
    api.layout = layout_of(version);
  }
  api.version = version;
  return true;
}

const char* text_of(const void* string, TextBuffer& buffer) {
  if (string == nullptr || api.string_type == nullptr || type_of(string) != api.string_type) return "";
  return text_in_str(string, api.version, buffer);
}

}  // namespace glowplug::probe::python
