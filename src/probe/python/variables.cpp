// Every read and write of a variable, whichever language makes it.
//
// A process that may be saved, or that serves other runs, is started without the variables that could be secret. They
// lie in a file, and one is copied in only when something asks for it by name.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "probe/python/driver.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/interrupting.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

struct Withheld {
  Withheld* next;
  char* name;
  const char* value;  // null once it has been supplied or overwritten
};

Withheld* withheld = nullptr;
std::string_view secrets;
PyObject* write_listener = nullptr;

std::optional<std::string_view> if_set(const char* value) {
  return value != nullptr ? std::optional<std::string_view>(value) : std::nullopt;
}

// Needs no dlsym, which allocates: allocators read their settings before anything else can run.
char* find_variable(const char* name) {
  const std::size_t length = std::strlen(name);
  for (char** entry = environ; length > 0 && entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

const char* take_withheld(const char* name) {
  for (Withheld* each = withheld; each != nullptr; each = each->next) {
    if (each->value != nullptr && std::strcmp(each->name, name) == 0) return std::exchange(each->value, nullptr);
  }
  return nullptr;
}

char* read_variable(const char* name, const void* caller) {
  const char* secret = take_withheld(name);
  if (secret != nullptr) NEXT(setenv)(name, secret, 1);
  char* value = find_variable(name);
  note(entry::ReadVariable{name, if_set(value), secret != nullptr});
  notice_driver_start(name, caller);
  return value;
}

void before_writing(const char* name, const char* value, const void* caller) {
  take_withheld(name);
  note(entry::WroteVariable{name, if_set(value)});
  if (write_listener != nullptr && may_interrupt(caller))
    tell_agent(write_listener, Py_BuildValue("(yy)", name, value));
}

PyObject* getenv_for_agent(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &name) == 0) return nullptr;
  return Py_BuildValue("y", read_variable(name, nullptr));
}

PyObject* watch_variables(PyObject*, PyObject* arguments) {
  remember(write_listener, PyTuple_GetItem(arguments, 0));
  return none();
}

PyObject* open_secrets(PyObject*, PyObject* arguments) {
  int fd = 0;
  struct stat status{};
  if (PyArg_ParseTuple(arguments, "i", &fd) == 0) return nullptr;
  void* memory = ::fstat(fd, &status) == 0 ? ::mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
  if (memory == MAP_FAILED) return os_error();
  ::close(fd);
  secrets = {static_cast<const char*>(memory), static_cast<std::size_t>(status.st_size)};
  return none();
}

PyObject* close_secrets(PyObject*, PyObject*) {
  withheld = nullptr;
  ::munmap(const_cast<char*>(secrets.data()), secrets.size());
  secrets = {};
  return none();
}

PyObject* read_secret(PyObject*, PyObject* arguments) {
  unsigned long at = 0;
  return PyArg_ParseTuple(arguments, "k", &at) != 0 ? bytes(secrets.data() + at) : nullptr;
}

PyObject* withhold(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  unsigned long at = 0;
  if (PyArg_ParseTuple(arguments, "yk", &name, &at) == 0) return nullptr;
  take_withheld(name);
  NEXT(unsetenv)(name);
  auto* added = static_cast<Withheld*>(std::malloc(sizeof(Withheld)));
  *added = {withheld, ::strdup(name), secrets.data() + at};
  withheld = added;
  return none();
}

PyObject* withheld_names(PyObject*, PyObject*) {
  PyObject* names = PyList_New(0);
  for (const Withheld* each = withheld; each != nullptr; each = each->next) {
    if (each->value != nullptr) append(names, bytes(each->name));
  }
  return names;
}

}  // namespace

void add_variables(PyObject* module) {
  define(module, "getenv", getenv_for_agent);
  define(module, "watch_variables", watch_variables);
  define(module, "open_secrets", open_secrets);
  define(module, "close_secrets", close_secrets);
  define(module, "read_secret", read_secret);
  define(module, "withhold", withhold);
  define(module, "withheld_names", withheld_names);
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
  if (overwrite != 0 || read_variable(name, nullptr) == nullptr)
    before_writing(name, value, __builtin_return_address(0));
  return NEXT(setenv)(name, value, overwrite);
}

INTERPOSED int unsetenv(const char* name) noexcept {
  before_writing(name, nullptr, __builtin_return_address(0));
  return NEXT(unsetenv)(name);
}

INTERPOSED int putenv(char* entry) noexcept {
  const char* equals = std::strchr(entry, '=');
  char* name = equals != nullptr ? ::strndup(entry, equals - entry) : ::strdup(entry);
  if (name != nullptr) before_writing(name, equals != nullptr ? equals + 1 : nullptr, __builtin_return_address(0));
  std::free(name);
  return NEXT(putenv)(entry);
}
