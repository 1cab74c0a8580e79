// Support for a framework's own recorder of operators: it must end by itself, and it must not be heard.
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "probe/python/interpose.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

struct Limit {
  const char* file = nullptr;
  long bytes = 0;
  long seconds = 0;
  PyObject* stop = nullptr;
} limit;

std::atomic<bool> is_recording = false;
std::atomic<const char*> muted_text = nullptr;
const char* alarm_text = nullptr;
void (*emergency_stop)() = nullptr;

int stop_on_main_thread(void*) {
  if (is_recording) tell_agent(limit.stop, Py_BuildValue("()"));
  return 0;
}

void* wait_for_limit(void*) {
  const std::time_t deadline = std::time(nullptr) + limit.seconds;
  while (is_recording) {
    ::usleep(20'000);
    struct stat status{};
    const bool is_over =
        ::stat(limit.file, &status) != 0 || status.st_size > limit.bytes || std::time(nullptr) > deadline;
    if (is_over && is_recording && Py_AddPendingCall(stop_on_main_thread, nullptr) == 0) break;
  }
  return nullptr;
}

PyObject* limit_recording(PyObject*, PyObject* arguments) {
  if (PyArg_ParseTuple(arguments, "yllO", &limit.file, &limit.bytes, &limit.seconds, &limit.stop) == 0) return nullptr;
  Py_IncRef(arguments);
  is_recording = true;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals are not for this thread
  pthread_t thread;
  const bool has_thread = ::pthread_create(&thread, nullptr, wait_for_limit, nullptr) == 0;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (has_thread) ::pthread_detach(thread);
  return integer(has_thread ? 1 : 0);
}

PyObject* end_recording(PyObject*, PyObject*) {
  is_recording = false;
  return none();
}

PyObject* mute(PyObject*, PyObject* arguments) {
  const char *text, *library, *symbol;
  if (PyArg_ParseTuple(arguments, "yyyy", &text, &alarm_text, &library, &symbol) == 0) return nullptr;
  Py_IncRef(arguments);
  void* handle = ::dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  emergency_stop = handle != nullptr ? reinterpret_cast<void (*)()>(::dlsym(handle, symbol)) : nullptr;
  if (emergency_stop != nullptr) muted_text = text;
  return integer(emergency_stop != nullptr ? 1 : 0);
}

PyObject* unmute(PyObject*, PyObject*) {
  muted_text = nullptr;
  return none();
}

bool swallow(std::string_view line) {
  const char* muted = muted_text;
  if (muted == nullptr || line.find(muted) == std::string_view::npos) return false;
  if (line.find(alarm_text) != std::string_view::npos) emergency_stop();
  return true;
}

}  // namespace

void add_recording(PyObject* module) {
  define(module, "limit_recording", limit_recording);
  define(module, "end_recording", end_recording);
  define(module, "mute", mute);
  define(module, "unmute", unmute);
}

}  // namespace glowplug::probe

// C++ loggers write each line to std::cerr in one call, which ends up here.
INTERPOSED size_t fwrite(const void* data, size_t size, size_t count, FILE* stream) {
  if (stream == stderr && glowplug::probe::swallow({static_cast<const char*>(data), size * count})) return count;
  return NEXT(fwrite)(data, size, count, stream);
}
