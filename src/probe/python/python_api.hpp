#pragma once

#include <sys/types.h>

#include <cstdio>

// The few functions of CPython that this library calls, declared here so that one build serves 3.8 to 3.15. They are
// weak because the library is also loaded into programs that are not Python.
#define PYTHON_API extern "C" __attribute__((weak, visibility("default")))

// NOLINTBEGIN(bugprone-reserved-identifier)
struct PyObject;
struct PyMethodDef {
  const char* name;
  void* function;
  int flags;
  const char* doc;
};
struct PyCompilerFlags {
  int flags;
  int feature_version;
};
using AuditHook = int (*)(const char* event, PyObject* arguments, void* data);
constexpr int takes_tuple = 1;
constexpr int takes_keywords = 2;
constexpr int file_input = 257;

PYTHON_API char _Py_NoneStruct;
PYTHON_API char _Py_TrueStruct;
PYTHON_API char PyCFunction_Type;
PYTHON_API char _PyRuntime[];
PYTHON_API PyObject* PyExc_OSError;
PYTHON_API PyObject* PyExc_SystemExit;
PYTHON_API PyObject* PyExc_KeyboardInterrupt;

PYTHON_API const char* Py_GetVersion();
PYTHON_API int Py_IsInitialized();
PYTHON_API int Py_FinalizeEx();
PYTHON_API int Py_AtExit(void (*)());
PYTHON_API int Py_AddPendingCall(int (*)(void*), void*);
PYTHON_API void Py_IncRef(PyObject*);
PYTHON_API void Py_DecRef(PyObject*);
PYTHON_API PyObject* Py_BuildValue(const char*, ...);
PYTHON_API PyObject* Py_CompileStringExFlags(const char*, const char*, int, PyCompilerFlags*, int);
PYTHON_API int PyArg_ParseTuple(PyObject*, const char*, ...);
PYTHON_API int PyBytes_AsStringAndSize(PyObject*, char**, ssize_t*);
PYTHON_API PyObject* PyBytes_FromStringAndSize(const char*, ssize_t);
PYTHON_API void* PyCFunction_GetFunction(PyObject*);
PYTHON_API PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject*, PyObject*);
PYTHON_API int PyDict_AddWatcher(int (*)(int, PyObject*, PyObject*, PyObject*));  // 3.12 and later
PYTHON_API int PyDict_Watch(int, PyObject*);
PYTHON_API PyObject* PyDict_GetItemString(PyObject*, const char*);
PYTHON_API PyObject* PyDict_New();
PYTHON_API int PyDict_Next(PyObject*, ssize_t*, PyObject**, PyObject**);
PYTHON_API int PyDict_SetItem(PyObject*, PyObject*, PyObject*);
PYTHON_API int PyDict_SetItemString(PyObject*, const char*, PyObject*);
PYTHON_API void PyErr_Clear();
PYTHON_API int PyErr_ExceptionMatches(PyObject*);
PYTHON_API void PyErr_Fetch(PyObject**, PyObject**, PyObject**);
PYTHON_API void PyErr_NormalizeException(PyObject**, PyObject**, PyObject**);
PYTHON_API PyObject* PyErr_Occurred();
PYTHON_API void PyErr_Print();
PYTHON_API void PyErr_Restore(PyObject*, PyObject*, PyObject*);
PYTHON_API PyObject* PyErr_SetFromErrno(PyObject*);
PYTHON_API PyObject* PyEval_EvalCode(PyObject*, PyObject*, PyObject*);
PYTHON_API PyObject* PyEval_GetBuiltins();
PYTHON_API PyObject* PyEval_GetGlobals();
PYTHON_API void PyEval_SetProfile(int (*)(PyObject*, PyObject*, int, PyObject*), PyObject*);
PYTHON_API int PyException_SetTraceback(PyObject*, PyObject*);
PYTHON_API PyObject* PyFrame_GetCode(PyObject*);  // 3.9 and later
PYTHON_API int PyGILState_Check();
PYTHON_API int PyGILState_Ensure();
PYTHON_API void PyGILState_Release(int);
PYTHON_API PyObject* PyInstanceMethod_New(PyObject*);
PYTHON_API void* PyInterpreterState_Head();
PYTHON_API void* PyInterpreterState_Main();
PYTHON_API void* PyInterpreterState_ThreadHead(void*);
PYTHON_API int PyList_Append(PyObject*, PyObject*);
PYTHON_API PyObject* PyList_GetItem(PyObject*, ssize_t);
PYTHON_API PyObject* PyList_New(ssize_t);
PYTHON_API ssize_t PyList_Size(PyObject*);
PYTHON_API long PyLong_AsLong(PyObject*);
PYTHON_API PyObject* PyModule_GetDict(PyObject*);
PYTHON_API PyObject* PyObject_Call(PyObject*, PyObject*, PyObject*);
PYTHON_API PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
PYTHON_API PyObject* PyObject_GetAttrString(PyObject*, const char*);
PYTHON_API void* PyObject_Malloc(size_t);
PYTHON_API void PyObject_GC_Track(void*);
PYTHON_API void PyObject_GC_UnTrack(void*);
PYTHON_API void PyOS_AfterFork_Child();
PYTHON_API void PyOS_AfterFork_Parent();
PYTHON_API void PyOS_BeforeFork();
PYTHON_API PyObject* PyRun_FileExFlags(FILE*, const char*, int, PyObject*, PyObject*, int, PyCompilerFlags*);
PYTHON_API int PySys_AddAuditHook(AuditHook, void*);
PYTHON_API void* PyThreadState_Get();
PYTHON_API void PyThreadState_EnterTracing(void*);  // 3.11 and later
PYTHON_API void PyThreadState_LeaveTracing(void*);
PYTHON_API void* PyThreadState_Next(void*);
PYTHON_API PyObject* PyTuple_GetItem(PyObject*, ssize_t);
PYTHON_API ssize_t PyTuple_Size(PyObject*);
PYTHON_API PyObject* PyWeakref_GetObject(PyObject*);  // up to 3.14
PYTHON_API PyObject* PyWeakref_NewRef(PyObject*, PyObject*);
// NOLINTEND(bugprone-reserved-identifier)
