// An audit hook is the one way into CPython that works under -I, -E and -S and changes no argument or path.
// It also slows id() and open() for ever, and there is no call that removes it; so we find the list that it is on.
#include "probe/python/audit.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/python/effects.hpp"
#include "probe/python/module.hpp"
#include "probe/python/quiet_libraries.hpp"

namespace glowplug::probe {
namespace {

struct HookEntry {  // the same from 3.8 to 3.15
  HookEntry* next;
  AuditHook function;
};

HookEntry** list_head = nullptr;
HookEntry* our_entry = nullptr;
void (*on_ready)() = nullptr;
PyObject* listener = nullptr;
pid_t listening_process = 0;
pthread_t listening_thread = 0;
thread_local bool is_inside = false;

constexpr std::string_view effect_free_events[] = {
    "builtins.id", "object.", "sys._",     "function.",   "code.",      "marshal.",        "compile", "import",
    "array.",      "gc.",     "pickle.",   "os.listdir",  "os.scandir", "os.walk",         "glob.",   "pathlib.",
    "cpython.",    "time.",   "os.putenv", "os.unsetenv", "os.chdir",   "sys.addaudithook"};

void unlink_hook() {
  if (list_head != nullptr && *list_head == our_entry) *list_head = our_entry->next;
}

int hook(const char* event, PyObject* arguments, void*) {
  const std::string_view name = event;
  if (on_ready != nullptr) {
    if (!name.starts_with("cpython.run_")) return 0;
    void (*ready)() = on_ready;
    on_ready = nullptr;
    unlink_hook();
    ready();
    return 0;
  }
  if (listener == nullptr) {
    // vfork cannot be interposed, and ctypes can reach libc's own functions.
    if (name.starts_with("ctypes.dlsym") || name.starts_with("subprocess.")) before_effect();
    // Python would free our entry with another allocator than made it.
    if (!is_watching_effects() || name == "cpython._PySys_ClearAuditHooks") unlink_hook();
    return 0;
  }
  for (const std::string_view prefix : effect_free_events) {
    if (is_inside || name.starts_with(prefix)) return 0;
  }
  is_inside = true;
  tell_agent(listener, Py_BuildValue("(sO)", event, arguments));
  is_inside = false;
  return 0;
}

PyObject* listen(PyObject*, PyObject* arguments) {
  remember(listener, PyTuple_GetItem(arguments, 0));
  listening_process = ::getpid();
  listening_thread = ::pthread_self();
  listener != nullptr ? link_audit_hook() : unlink_hook();
  return none();
}

}  // namespace

void link_audit_hook() {
  if (list_head == nullptr || *list_head == our_entry) return;
  our_entry->next = *list_head;
  *list_head = our_entry;
}

void audit_native_effect(const char* function, const void* caller, const char* path) {
  if (listener == nullptr || ::getpid() != listening_process) return;
  const LoadedObject library = LoadedObject::at(caller);
  if (is_inside || (library && library.is_code(reinterpret_cast<void*>(Py_GetVersion)))) return;
  if (::pthread_equal(::pthread_self(), listening_thread) == 0) {
    // The agent cannot be asked, since the importing thread may hold the GIL while it waits for this one.
    if (!library || !is_quiet_library(library.path)) ::_exit(0);
    return;
  }
  const int error = errno;
  is_inside = true;
  const int state = PyGILState_Ensure();
  tell_agent(listener, Py_BuildValue("(s(ysy))", "native", path, function, library ? library.path : ""));
  PyGILState_Release(state);
  is_inside = false;
  errno = error;
}

void call_when_interpreter_is_ready(void (*ready)()) {
  on_ready = ready;
  // The list head is the one word of the runtime's state that adding a hook turns from zero into a pointer.
  const std::size_t count = runtime_words().size();
  auto** words = reinterpret_cast<HookEntry**>(_PyRuntime);
  auto* was_zero = static_cast<bool*>(std::malloc(count + 1));
  for (std::size_t index = 0; index < count; ++index) was_zero[index] = words[index] == nullptr;
  PySys_AddAuditHook(hook, nullptr);
  for (std::size_t index = 0; index < count && list_head == nullptr; ++index) {
    const bool is_pointer = reinterpret_cast<std::uintptr_t>(words[index]) > 0xffff;
    if (was_zero[index] && is_pointer && words[index]->function == hook) {
      list_head = &words[index];
      our_entry = words[index];
    }
  }
  std::free(was_zero);
}

void add_audit(PyObject* module) {
  define(module, "listen", listen);
}

}  // namespace glowplug::probe
