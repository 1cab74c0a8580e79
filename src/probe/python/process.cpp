// The parts of a process that Python cannot set without importing a module, or at all.
#include "probe/python/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

char* title = nullptr;
std::size_t title_room = 0;
char** first_environment = nullptr;
char** loaders_arguments = nullptr;

PyObject* list_of(char** strings) {
  PyObject* list = PyList_New(0);
  for (; strings != nullptr && *strings != nullptr; ++strings) append(list, bytes(*strings));
  return list;
}

PyObject* environments(PyObject*, PyObject*) {
  return Py_BuildValue("(NN)", list_of(first_environment), list_of(environ));
}

PyObject* replace_environment(PyObject*, PyObject* arguments) {
  environ = copy_strings(view(PyTuple_GetItem(arguments, 0)));
  return none();
}

PyObject* set_title(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  PyObject* command_line = nullptr;
  if (PyArg_ParseTuple(arguments, "yS", &name, &command_line) == 0) return nullptr;
  const std::string_view text = view(command_line);
  std::memset(title, 0, title_room);
  std::memcpy(title, text.data(), std::min(text.size(), title_room - 1));
  ::prctl(PR_SET_NAME, name);
  return none();
}

PyObject* set_soft_limit(PyObject*, PyObject* arguments) {
  int resource = 0;
  unsigned long long soft = 0;
  if (PyArg_ParseTuple(arguments, "iK", &resource, &soft) == 0) return nullptr;
  rlimit limit{};
  ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
  if (limit.rlim_cur == soft) return none();  // gVisor refuses to set some limits, even to what they are
  limit.rlim_cur = soft;
  return ::setrlimit(static_cast<__rlimit_resource>(resource), &limit) == 0 ? none() : os_error();
}

PyObject* descriptor_flags(PyObject*, PyObject* arguments) {
  int fd = 0;
  return PyArg_ParseTuple(arguments, "i", &fd) != 0 ? integer(::fcntl(fd, F_GETFL)) : nullptr;
}

PyObject* real_path(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  char resolved[PATH_MAX];
  return bytes(::realpath(path, resolved) != nullptr ? resolved : path);
}

PyObject* populate(PyObject*, PyObject* arguments) {
  unsigned long start = 0;
  unsigned long end = 0;
  int for_writing = 0;
  if (PyArg_ParseTuple(arguments, "kkp", &start, &end, &for_writing) == 0) return nullptr;
  constexpr int populate_read = 22;  // Linux 5.14; older kernels refuse, and the pages fault in later
  ::madvise(reinterpret_cast<void*>(start), end - start, populate_read + for_writing);
  return none();
}

PyObject* resident_pages(PyObject*, PyObject* arguments) {
  unsigned long start = 0;
  unsigned long end = 0;
  if (PyArg_ParseTuple(arguments, "kk", &start, &end) == 0) return nullptr;
  PyObject* flags = PyBytes_FromStringAndSize(nullptr, static_cast<ssize_t>(end - start) / ::getpagesize());
  if (flags == nullptr) return nullptr;
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(view(flags).data()));
  if (::mincore(reinterpret_cast<void*>(start), end - start, data) != 0) std::memset(data, 0, view(flags).size());
  return flags;
}

PyObject* signal_action(PyObject*, PyObject* arguments) {
  int number = 0;
  if (PyArg_ParseTuple(arguments, "i", &number) == 0) return nullptr;
  struct sigaction action{};
  ::sigaction(number, nullptr, &action);
  return Py_BuildValue("(kN)", action.sa_handler, bytes({reinterpret_cast<char*>(&action), sizeof action}));
}

PyObject* set_signal_action(PyObject*, PyObject* arguments) {
  int number = 0;
  PyObject* saved = nullptr;
  if (PyArg_ParseTuple(arguments, "iS", &number, &saved) == 0) return nullptr;
  struct sigaction action{};
  std::memcpy(&action, view(saved).data(), sizeof action);
  return ::sigaction(number, &action, nullptr) == 0 ? none() : os_error();
}

}  // namespace

void remember_start(int count, char** arguments) {
  title = arguments[0];
  title_room = arguments[count - 1] + std::strlen(arguments[count - 1]) + 1 - title;
  program_invocation_name = ::strdup(program_invocation_name);  // these point into the title
  program_invocation_short_name = ::strdup(program_invocation_short_name);
  // The dynamic loader names the program in its errors, from the arguments of the process that was saved.
  if (loaders_arguments == nullptr) loaders_arguments = arguments;
  loaders_arguments[0] = title;
  if (first_environment != nullptr) return;
  std::size_t entries = 0;
  while (environ[entries] != nullptr) ++entries;
  first_environment = static_cast<char**>(std::calloc(entries + 1, sizeof(char*)));
  std::copy_n(environ, entries, first_environment);
}

void set_signal_mask(unsigned long long blocked) {
  sigset_t mask;
  sigemptyset(&mask);
  for (int number = 1; number <= 64; ++number) {
    if (((blocked >> (number - 1)) & 1) != 0) sigaddset(&mask, number);
  }
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
}

void add_process(PyObject* module) {
  define(module, "descriptor_flags", descriptor_flags);
  define(module, "real_path", real_path);
  define(module, "environments", environments);
  define(module, "replace_environment", replace_environment);
  define(module, "set_title", set_title);
  define(module, "set_soft_limit", set_soft_limit);
  define(module, "populate", populate);
  define(module, "resident_pages", resident_pages);
  define(module, "signal_action", signal_action);
  define(module, "set_signal_action", set_signal_action);
}

}  // namespace glowplug::probe
