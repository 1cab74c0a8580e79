// What a module asks of the system as it is imported becomes a guard. These hooks see it whichever language asks.
#undef _FORTIFY_SOURCE
#include <unistd.h>

#include <bitset>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/python/driver.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

PyObject* variable_listener = nullptr;
pid_t listening_process = 0;
int pretended_terminals = -1;
std::bitset<1024> inherited;
bool has_read_inherited = false;

// Needs no dlsym, which allocates: allocators read their settings before anything else can run.
char* find_variable(const char* name) {
  const std::size_t length = std::strlen(name);
  for (char** entry = environ; length > 0 && entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

char* read_variable(const char* name, const void* caller) {
  char* value = find_variable(name);
  note("getenv", name, value);
  notice_driver_start(name, caller);
  return value;
}

void before_writing_variable(const char* name, const char* value) {
  note("setenv", name, value);
  if (variable_listener == nullptr || Py_IsInitialized() == 0 || PyGILState_Check() == 0) return;
  if (::getpid() == listening_process) tell_agent(variable_listener, Py_BuildValue("(yy)", name, value));
}

PyObject* getenv_for_agent(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &name) == 0) return nullptr;
  return Py_BuildValue("y", read_variable(name, nullptr));
}

PyObject* watch_variables(PyObject*, PyObject* arguments) {
  remember(variable_listener, PyTuple_GetItem(arguments, 0));
  listening_process = ::getpid();
  return none();
}

PyObject* pretend_terminals(PyObject*, PyObject* arguments) {
  return PyArg_ParseTuple(arguments, "i", &pretended_terminals) != 0 ? none() : nullptr;
}

PyObject* watch_reads(PyObject*, PyObject* arguments) {
  unsigned fd = 0;
  if (PyArg_ParseTuple(arguments, "I", &fd) == 0) return nullptr;
  if (fd < inherited.size()) inherited[fd] = true;
  return none();
}

PyObject* has_consumed_input(PyObject*, PyObject*) {
  return integer(has_read_inherited || stdin->_IO_read_end != stdin->_IO_read_base || std::feof(stdin) != 0 ? 1 : 0);
}

PyObject* real_path(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  char resolved[PATH_MAX];
  return bytes(::realpath(path, resolved) != nullptr ? resolved : path);
}

}  // namespace

void add_libc_hooks(PyObject* module) {
  define(module, "getenv", getenv_for_agent);
  define(module, "watch_variables", watch_variables);
  define(module, "pretend_terminals", pretend_terminals);
  define(module, "watch_reads", watch_reads);
  define(module, "has_consumed_input", has_consumed_input);
  define(module, "real_path", real_path);
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

INTERPOSED char* getenv(const char* name) noexcept {
  return read_variable(name, __builtin_return_address(0));
}

INTERPOSED char* secure_getenv(const char* name) noexcept {
  return read_variable(name, __builtin_return_address(0));  // a set-id program would not have loaded this library
}

INTERPOSED int setenv(const char* name, const char* value, int overwrite) noexcept {
  if (overwrite != 0 || read_variable(name, nullptr) == nullptr) before_writing_variable(name, value);
  return NEXT(setenv)(name, value, overwrite);
}

INTERPOSED int unsetenv(const char* name) noexcept {
  before_writing_variable(name, nullptr);
  return NEXT(unsetenv)(name);
}

INTERPOSED int putenv(char* entry) noexcept {
  const char* equals = std::strchr(entry, '=');
  char* name = equals != nullptr ? ::strndup(entry, equals - entry) : ::strdup(entry);
  if (name != nullptr) before_writing_variable(name, equals != nullptr ? equals + 1 : nullptr);
  std::free(name);
  return NEXT(putenv)(entry);
}

INTERPOSED char* getcwd(char* buffer, size_t size) noexcept {
  // From 3.13 Python asks, with this size, to word each AttributeError of a module. os.getcwd() starts with less.
  const bool is_for_a_message =
      size == PATH_MAX && Py_GetVersion != nullptr &&
      LoadedObject::at(reinterpret_cast<void*>(Py_GetVersion)).is_code(__builtin_return_address(0));
  if (!is_for_a_message) note("getcwd");
  return NEXT(getcwd)(buffer, size);
}

INTERPOSED int isatty(int fd) noexcept {
  if (pretended_terminals < 0 || fd < 0 || fd > 2) return NEXT(isatty)(fd);
  note("isatty");
  errno = ENOTTY;
  return (pretended_terminals >> fd) & 1;
}

INTERPOSED ssize_t read(int fd, void* buffer, size_t size) {
  const ssize_t count = NEXT(read)(fd, buffer, size);
  if (count > 0 && static_cast<unsigned>(fd) < inherited.size() && inherited[fd]) has_read_inherited = true;
  return count;
}

INTERPOSED int access(const char* path, int mode) noexcept {
  if (is_taking_notes()) note("stat", path);
  return NEXT(access)(path, mode);
}

// Python calls stat64 or __xstat64, by the age of the glibc that it was built with.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define INTERPOSE_STAT(symbol, parameters, arguments) \
  INTERPOSED int symbol parameters {                  \
    if (is_taking_notes()) note("stat", path);        \
    return NEXT(symbol) arguments;                    \
  }
INTERPOSE_STAT(stat64, (const char* path, void* status), (path, status))
INTERPOSE_STAT(lstat64, (const char* path, void* status), (path, status))
INTERPOSE_STAT(__xstat64, (int version, const char* path, void* status), (version, path, status))
INTERPOSE_STAT(__lxstat64, (int version, const char* path, void* status), (version, path, status))
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
