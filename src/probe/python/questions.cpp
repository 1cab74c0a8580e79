// What an import asks about the current folder and the standard streams. The builder's streams are files in memory.
#undef _FORTIFY_SOURCE
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "probe/loaded_objects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

int pretended_terminals = -1;

bool is_about_a_stream(long fd, const void* caller) {
  if (pretended_terminals < 0 || static_cast<unsigned>(fd) > STDERR_FILENO) return false;
  return std::strstr(LoadedObject::at(caller).file(), "/libgfortran") == nullptr;  // which each run starts afresh
}

void on_looking_at(long fd, const void* caller) {
  if (is_about_a_stream(fd, caller)) note(entry::Obstructed{"it looks at what kind of file a standard stream is"});
}

// It asks for the folder as it is loaded, in case that was by a relative path. Conda links libblas.so to it, and
// PyTorch's wheels hold it.
bool is_mkl(const void* caller, std::size_t size) {
  char path[PATH_MAX];
  return size == PATH_MAX && ::realpath(LoadedObject::at(caller).file(), path) != nullptr &&
         (std::strstr(path, "/libmkl_") != nullptr || std::strstr(path, "/libtorch_cpu.") != nullptr);
}

// LLVM, inside PyTorch, Triton, JAX and Numba, asks whether it could seek in standard error, which it never does.
void on_asking_for_position_or_kind(long fd, const void* caller) {
  const bool may_be_llvm = static_cast<int>(fd) == STDERR_FILENO && pretended_terminals >= 0 &&
                           !LoadedObject::at(reinterpret_cast<void*>(Py_GetVersion)).is_code(caller);
  if (!may_be_llvm) on_looking_at(fd, caller);
}

PyObject* pretend_terminals(PyObject*, PyObject* arguments) {
  return PyArg_ParseTuple(arguments, "i", &pretended_terminals) != 0 ? none() : nullptr;
}

}  // namespace

void add_questions(PyObject* module) {
  define(module, "pretend_terminals", pretend_terminals);
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

INTERPOSED char* getcwd(char* buffer, size_t size) noexcept {
  // From 3.13 Python asks, with this size, to word each AttributeError of a module. os.getcwd() starts with less.
  const bool is_for_a_message =
      size == PATH_MAX && Py_GetVersion != nullptr &&
      LoadedObject::at(reinterpret_cast<void*>(Py_GetVersion)).is_code(__builtin_return_address(0));
  if (!is_for_a_message && current_notes() != nullptr && !is_mkl(__builtin_return_address(0), size))
    note(entry::AskedFolder{});
  return NEXT(getcwd)(buffer, size);
}

INTERPOSED int isatty(int fd) noexcept {
  if (!is_about_a_stream(fd, __builtin_return_address(0))) return NEXT(isatty)(fd);
  note(entry::AskedTerminal{fd});
  errno = ENOTTY;
  return (pretended_terminals >> fd) & 1;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#define LOOKS_AT(name, fd) BEFORE(name, on_looking_at(fd, __builtin_return_address(0)))
#define ASKS_FOR_POSITION_OR_KIND(name, fd) \
  BEFORE(name, on_asking_for_position_or_kind(fd, __builtin_return_address(0)))
ASKS_FOR_POSITION_OR_KIND(fstat64, a)
ASKS_FOR_POSITION_OR_KIND(__fxstat, b)
ASKS_FOR_POSITION_OR_KIND(__fxstat64, b)
ASKS_FOR_POSITION_OR_KIND(lseek64, a)
LOOKS_AT(ioctl, a)
LOOKS_AT(tcgetattr, a)
LOOKS_AT(tcgetpgrp, a)
LOOKS_AT(ttyname, a)
LOOKS_AT(ttyname_r, a)
// NOLINTEND(bugprone-reserved-identifier)
