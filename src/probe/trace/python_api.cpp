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

char* append_utf8(char* out, std::uint32_t letter) {
  // Python spells the bytes of a file name that are not UTF-8 as lone surrogates.
  if (letter < 0x80 || (letter >= 0xDC80 && letter <= 0xDCFF)) {
    *out++ = static_cast<char>(letter);
    return out;
  }
  const int following = letter < 0x800 ? 1 : (letter < 0x10000 ? 2 : 3);
  *out++ = static_cast<char>((0xFF80 >> following) | (letter >> (6 * following)));
  for (int left = following - 1; left >= 0; --left) *out++ = static_cast<char>(0x80 | ((letter >> (6 * left)) & 0x3F));
  return out;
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
  if (version <= 314 && find(type_type, "PyType_Type") && type_of(api.PyCode_Type) == type_type) {
    find(api.string_type, major >= 3 ? "PyUnicode_Type" : "PyString_Type");
  }
  api.version = version;
  return true;
}

const char* text_of(const void* string, TextBuffer& buffer) {
  if (string == nullptr || api.string_type == nullptr || type_of(string) != api.string_type) return "";
  const char* start = static_cast<const char*>(string);
  if (api.version < 300) return start + 36;
  const auto state = field<std::uint8_t>(string, 32);
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  if (!is_compact) return "";
  if (is_ascii) return start + (api.version < 312 ? 48 : 40);
  const char* letters = start + (api.version < 312 ? 72 : 56);
  const std::size_t width = (state >> 2) & 7;
  char* out = buffer.data();
  for (long index = 0; index < field<long>(string, 16) && out + 5 < buffer.end(); ++index) {
    std::uint32_t letter = 0;
    std::memcpy(&letter, letters + index * width, width);
    out = append_utf8(out, letter);
  }
  *out = '\0';
  return buffer.data();
}

}  // namespace glowplug::probe::python
