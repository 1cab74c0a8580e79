#pragma once

#include "probe/trace/python_layout.hpp"

// The few parts of CPython that the probe uses, found at run time so that one library serves 2.7 to 3.15.
namespace glowplug::probe::python {

struct Object;
using Callable = Object* (*)(Object * self, Object* arguments, Object* keywords);

struct MethodDefinition {
  const char* name;
  Callable function;
  int flags = 3;  // METH_VARARGS | METH_KEYWORDS
  const char* documentation = nullptr;
};

struct Api {
  int version = 0;  // 312 for 3.12; 0 until load() has succeeded
  const char* (*Py_GetVersion)();
  int (*Py_IsInitialized)();
  void (*Py_DecRef)(Object*);
  Object* (*Py_BuildValue)(const char*, ...);
  void (*PyErr_Clear)();
  void* (*PyGILState_GetThisThreadState)();
  Object* (*PyImport_ImportModule)(const char*);
  Object* (*PyImport_GetModuleDict)();
  Object* (*PyCFunction_NewEx)(MethodDefinition*, Object*, Object*);
  Object* (*PyObject_Call)(Object*, Object*, Object*);
  Object* (*PyObject_GetAttrString)(Object*, const char*);
  int (*PyObject_SetAttrString)(Object*, const char*, Object*);
  int (*PyObject_IsTrue)(Object*);
  Object* (*PyTuple_GetItem)(Object*, long);
  Object* (*PyModule_GetDict)(Object*);
  Object* (*PyDict_GetItemString)(Object*, const char*);
  long (*PyDict_Size)(Object*);
  int (*PyFrame_GetLineNumber)(const void*);
  int (*PyCode_Addr2Line)(const void*, int);
  const void* PyCode_Type;
  // These may be null.
  Object* (*PyInstanceMethod_New)(Object*);
  const void* string_type;  // null where objects are laid out in a way that we do not know
  PythonLayout layout;      // empty there too
};

extern Api api;

// False if this process is no Python, or if it is not this thread that is starting it.
bool load();

inline const void* type_of(const void* object) {
  return field(object, 8);
}

// The bytes of a str, cut to fit, or "" for anything else. It allocates nothing, and so it needs no GIL.
const char* text_of(const void* string, TextBuffer& buffer);

}  // namespace glowplug::probe::python
