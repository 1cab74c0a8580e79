// The input and output of C++ and Fortran libraries, whose runtimes were started in the snapshot.
// Each wheel may bring its own copy of a runtime.
#include <dlfcn.h>

#include <cstdio>

#include "probe/loaded_objects.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

void flush_cpp(const LoadedObject& runtime) {
  constexpr const char* narrow = "_ZNSo5flushEv";
  constexpr const char* wide = "_ZNSt13basic_ostreamIwSt11char_traitsIwEE5flushEv";
  constexpr const char* streams[][2] = {
      {"_ZSt4cout", narrow}, {"_ZSt4clog", narrow}, {"_ZSt5wcout", wide}, {"_ZSt5wclog", wide}};
  void* library = ::dlopen(runtime.path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  for (const auto& [name, method] : streams) {
    auto* flush = reinterpret_cast<void (*)(void*)>(::dlsym(library, method));
    // A stream that nothing has constructed is all zeros.
    auto** stream = static_cast<void**>(::dlsym(library, name));
    if (flush != nullptr && stream != nullptr && *stream != nullptr) flush(static_cast<void*>(stream));
  }
}

void flush_fortran(const LoadedObject& runtime) {
  void* library = ::dlopen(runtime.path, RTLD_LAZY | RTLD_NOLOAD);
  void* flush_unit = library != nullptr ? ::dlsym(library, "_gfortran_flush_i4") : nullptr;
  if (flush_unit != nullptr) reinterpret_cast<void (*)(int*)>(flush_unit)(nullptr);  // every unit
}

// As it is loaded, gfortran's runtime decides whether to buffer each standard stream, by what kind of file that is.
void restart_fortran(const LoadedObject& runtime) {
  void** free_import = runtime.import_of("free");
  if (free_import == nullptr) return;
  // Its destructor keeps pointers to what it frees, so here it frees nothing.
  void* real_free = *free_import;
  runtime.overwrite(free_import, reinterpret_cast<void*>(+[](void*) {}));
  if (*free_import == real_free) return;
  runtime.run_destructors();
  runtime.overwrite(free_import, real_free);
  runtime.run_constructors();
}

PyObject* flush_native_streams(PyObject*, PyObject*) {
  LoadedObject::for_each_named("/libstdc++", flush_cpp);
  LoadedObject::for_each_named("/libgfortran", flush_fortran);
  std::fflush(nullptr);
  return none();
}

PyObject* reopen_native_streams(PyObject*, PyObject*) {
  LoadedObject::for_each_named("/libgfortran", restart_fortran);
  return none();
}

}  // namespace

void add_language_runtimes(PyObject* module) {
  define(module, "flush_native_streams", flush_native_streams);
  define(module, "reopen_native_streams", reopen_native_streams);
}

}  // namespace glowplug::probe
