// The libraries that are loaded into the process, as the agent looks at them and calls them.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>

#include "probe/loaded_objects.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

PyObject* loaded_libraries(PyObject*, PyObject*) {
  PyObject* paths = PyList_New(0);
  const auto add = [](dl_phdr_info* library, std::size_t, void* list) {
    if (*library->dlpi_name != '\0') append(static_cast<PyObject*>(list), bytes(library->dlpi_name));
    return 0;
  };
  ::dl_iterate_phdr(add, paths);
  return paths;
}

PyObject* count_library_loads(PyObject*, PyObject*) {
  const auto first = [](dl_phdr_info* library, std::size_t, void*) { return static_cast<int>(library->dlpi_adds); };
  return integer(::dl_iterate_phdr(first, nullptr));
}

PyObject* library_imports(PyObject*, PyObject* arguments) {
  const char *path, *symbol;
  if (PyArg_ParseTuple(arguments, "yy", &path, &symbol) == 0) return nullptr;
  const LoadedObject library = LoadedObject::named(path);
  return integer(library && library.import_of(symbol) != nullptr ? 1 : 0);
}

void* symbol_in(const char* path, const char* symbol) {
  void* library = ::dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  void* address = library != nullptr ? ::dlsym(library, symbol) : nullptr;
  ::dlerror();
  return address;
}

PyObject* library_exports(PyObject*, PyObject* arguments) {
  const char *path, *symbol;
  if (PyArg_ParseTuple(arguments, "yy", &path, &symbol) == 0) return nullptr;
  const void* address = symbol_in(path, symbol);
  return integer(address != nullptr && LoadedObject::named(path).is_code(address) ? 1 : 0);
}

PyObject* provider_of(PyObject*, PyObject* arguments) {
  PyObject* library = nullptr;
  const char* symbol = nullptr;
  if (PyArg_ParseTuple(arguments, "Oy", &library, &symbol) == 0) return nullptr;
  const char* path = library != none_object() ? view(library).data() : nullptr;
  const LoadedObject provider = LoadedObject::at(symbol_in(path, symbol));
  return provider ? bytes(provider.path) : none();
}

PyObject* call_library(PyObject*, PyObject* arguments) {
  const char *path, *symbol;
  long argument = 0;
  if (PyArg_ParseTuple(arguments, "yyl", &path, &symbol, &argument) == 0) {
    PyErr_Clear();
    if (PyArg_ParseTuple(arguments, "yyy", &path, &symbol, &argument) == 0) return nullptr;
  }
  auto* function = reinterpret_cast<int (*)(long)>(symbol_in(path, symbol));
  return function != nullptr ? integer(function(argument)) : none();
}

PyObject* write_into_library(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  unsigned long address = 0;
  PyObject* value = nullptr;
  if (PyArg_ParseTuple(arguments, "ykO", &path, &address, &value) == 0) return nullptr;
  std::ranges::copy(view(value), reinterpret_cast<char*>(LoadedObject::named(path).base + address));
  return none();
}

PyObject* run_constructor(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  unsigned long address = 0;
  if (PyArg_ParseTuple(arguments, "yk", &path, &address) == 0) return nullptr;
  reinterpret_cast<LoadedObject::Routine>(LoadedObject::named(path).base + address)();
  ::dlerror();
  return none();
}

PyObject* writable_memory(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  const LoadedObject library = LoadedObject::named(path);
  PyObject* parts = PyList_New(0);
  for (const auto& segment : library.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const auto start = segment.p_vaddr / 8 * 8;
    append(parts,
           bytes({reinterpret_cast<const char*>(library.base + start), segment.p_vaddr + segment.p_memsz - start}));
  }
  return parts;
}

int call_in_new_thread(int (*function)()) {
  const auto call = [](void* address) {
    return reinterpret_cast<void*>(std::intptr_t{reinterpret_cast<int (*)()>(address)()});
  };
  pthread_t thread{};
  void* result = nullptr;
  if (::pthread_create(&thread, nullptr, call, reinterpret_cast<void*>(function)) == 0) ::pthread_join(thread, &result);
  return static_cast<int>(reinterpret_cast<std::intptr_t>(result));
}

// Each word that holds the getter's answer is changed for a moment, to see whether the answer follows.
PyObject* find_default(PyObject*, PyObject* arguments) {
  const char *path, *symbol;
  if (PyArg_ParseTuple(arguments, "yy", &path, &symbol) == 0) return nullptr;
  auto* getter = reinterpret_cast<int (*)()>(symbol_in(path, symbol));
  const long answer = getter != nullptr ? call_in_new_thread(getter) : 0;
  const LoadedObject library = LoadedObject::named(path);
  for (const auto& segment : library.segments) {
    if (answer <= 0 || segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    for (auto address = (segment.p_vaddr + 7) / 8 * 8; address + 8 <= segment.p_vaddr + segment.p_memsz; address += 8) {
      auto* word = reinterpret_cast<long*>(library.base + address);
      if (*word != answer || library.segment_at(word, PT_GNU_RELRO) != nullptr) continue;
      *word = answer + 1;
      const bool follows = call_in_new_thread(getter) == answer + 1;
      *word = answer;
      if (follows) return integer(static_cast<long>(address));
    }
  }
  return none();
}

PyObject* load_library(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  return integer(::dlopen(path, RTLD_LAZY | RTLD_LOCAL) != nullptr ? 1 : 0);
}

}  // namespace

void add_native_libraries(PyObject* module) {
  define(module, "loaded_libraries", loaded_libraries);
  define(module, "count_library_loads", count_library_loads);
  define(module, "library_imports", library_imports);
  define(module, "library_exports", library_exports);
  define(module, "provider_of", provider_of);
  define(module, "call_library", call_library);
  define(module, "write_into_library", write_into_library);
  define(module, "run_constructor", run_constructor);
  define(module, "writable_memory", writable_memory);
  define(module, "find_default", find_default);
  define(module, "load_library", load_library);
}

}  // namespace glowplug::probe
