// The end of a run.
#include "probe/python/leaving.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ranges>

#include "probe/loaded_objects.hpp"
#include "probe/python/file_hooks.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"
#include "probe/python/quiet_libraries.hpp"
#include "probe/python/teardown.hpp"
#include "probe/syscalls.hpp"

namespace glowplug::probe {
namespace {

pid_t client = 0;
pid_t program = 0;
bool tells_client_early = false;

// Closing these waits for the GPU to be torn down, which is what the client is spared.
bool belongs_to_driver(int folder, const char* entry) {
  char target[16] = {};
  if (::readlinkat(folder, entry, target, sizeof target - 1) < 0) return false;
  return std::string_view(target).starts_with("/dev/nvidia") || std::string_view(target) == "/dev/dxg";
}

// The next command may need a lock, a port or the end of a pipe at once.
bool release_descriptors() {
  DIR* folder = ::opendir("/proc/self/fd");
  if (folder == nullptr) return false;
  while (const dirent* entry = ::readdir(folder)) {
    const int fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (entry->d_name[0] != '.' && fd != ::dirfd(folder) && !belongs_to_driver(::dirfd(folder), entry->d_name))
      ::close(fd);
  }
  return ::chdir("/") == 0;
}

// The end of process 1 is the end of every other.
void wait_for_preparer() {
  const protocol::JournalHeader* log = current_journal();
  if (log == nullptr || log->is_exit_held == 0) return;
  std::fflush(nullptr);
  for (int waited_ms = 0; waited_ms < 2000 && log->is_exit_held != 0; ++waited_ms) ::usleep(1000);
}

void after_all_else(int status, void*) {
  if (::getpid() != program) return;
  journal(entry::Exited{status & 0xff});
  wait_for_preparer();
  if (!tells_client_early) return;
  std::fflush(nullptr);
  if (release_descriptors())
    ::sigqueue(client, protocol::notice_signal(), {.sival_int = protocol::finished + (status & 0xff)});
  ::_exit(status);
}

PyObject* leave(PyObject*, PyObject* arguments) {
  int status = 0;
  int is_early = 0;
  if (PyArg_ParseTuple(arguments, "ip", &status, &is_early) == 0) return nullptr;
  tells_client_early = is_early != 0 && client != 0;
  skip_quiet_teardown();
  std::exit(status);
}

void do_nothing() {}

// Nothing takes back a Py_AtExit(). Its functions lie in a row, whose end is found by adding one.
std::span<void*> pythons_calls() {
  static void** last = nullptr;
  const auto words = runtime_words();
  if (last == nullptr && Py_AtExit(do_nothing) == 0) {
    const auto found = std::ranges::find(words, reinterpret_cast<void*>(do_nothing));
    if (found != words.end()) last = &*found;
  }
  void** first = last;
  while (first != nullptr && first != words.data() && LoadedObject::at(first[-1]).is_code(first[-1])) --first;
  return {first, last};
}

// What it prints on standard error is passed on, unless that begins with `unwanted`.
void call_without_saying(void (*call)(), std::string_view unwanted) {
  int held = static_cast<int>(::syscall(syscalls::memfd_create, "errors", 0));
  if (std::FILE* file = held < 0 ? std::tmpfile() : nullptr) held = ::fileno(file);  // before Linux 3.17
  if (held < 0) return call();
  const int errors = ::dup(STDERR_FILENO);
  std::fflush(stderr);
  ::dup2(held, STDERR_FILENO);
  call();
  std::fflush(stderr);
  ::dup2(errors, STDERR_FILENO);
  ::close(errors);
  char text[4096];
  for (ssize_t done = 0, got = 0; (got = ::pread(held, text, sizeof text, done)) > 0; done += got) {
    if (done == 0 && std::string_view(text, got).starts_with(unwanted)) break;
    std::fwrite(text, 1, got, stderr);
  }
  ::close(held);
}

PyObject* make_exit_calls(PyObject*, PyObject* arguments) {
  PyObject* paths = PyTuple_GetItem(arguments, 0);
  if (PyList_Size(paths) == 0) return none();
  for (void* call : pythons_calls() | std::views::reverse) {
    for (ssize_t index = 0; index < PyList_Size(paths); ++index) {
      if (LoadedObject::at(call).path == view(PyList_GetItem(paths, index)))
        call_without_saying(reinterpret_cast<void (*)()>(call), view(PyTuple_GetItem(arguments, 1)));
    }
  }
  return none();
}

PyObject* skip_teardown_of(PyObject*, PyObject* arguments) {
  PyObject* paths = PyTuple_GetItem(arguments, 0);
  for (ssize_t index = 0; index < PyList_Size(paths); ++index) skip_teardown(view(PyList_GetItem(paths, index)));
  for (void*& call : PyList_Size(paths) > 0 ? pythons_calls() : std::span<void*>()) {
    if (is_skipped(call)) call = reinterpret_cast<void*>(do_nothing);
  }
  return none();
}

PyObject* is_quiet(PyObject*, PyObject* arguments) {
  return integer(is_quiet_library(view(PyTuple_GetItem(arguments, 0))) ? 1 : 0);
}

PyObject* may_have_mapped(PyObject*, PyObject*) {
  return integer(may_have_mapped_for_writing() ? 1 : 0);
}

}  // namespace

void register_last_exit_handler() {
  program = ::getpid();
  ::on_exit(after_all_else, nullptr);
}

void prepare_to_leave(pid_t client_pid) {
  client = client_pid;
  program = ::getpid();
}

void add_leaving(PyObject* module) {
  define(module, "leave", leave);
  define(module, "skip_teardown_of", skip_teardown_of);
  define(module, "make_exit_calls", make_exit_calls);
  define(module, "is_quiet", is_quiet);
  define(module, "may_have_mapped_for_writing", may_have_mapped);
}

}  // namespace glowplug::probe
