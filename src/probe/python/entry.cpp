// What happens when the loader brings this library into a process.
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "probe/python/audit.hpp"
#include "probe/python/disk_use.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"
#include "probe/python/program.hpp"
#include "probe/python/protocol.hpp"

extern "C" const char glowplug_agent_boot[];
extern "C" const char glowplug_agent_sources[];

namespace glowplug::probe {
namespace {

using protocol::Role;

Role role;
int role_number = 0;

bool is_supported_python() {
  if (PySys_AddAuditHook == nullptr || Py_GetVersion == nullptr || _PyRuntime == nullptr) return false;
  const std::string_view version = Py_GetVersion();
  return version.starts_with("3.") && std::strtol(version.data() + 2, nullptr, 10) <= 14;
}

void start_agent() {
  PyObject* native = PyDict_New();
  for (auto* add : {add_audit, add_channel, add_disk_use, add_driver, add_fork_handlers, add_fork_server, add_intercept,
                    add_journal, add_language_runtimes, add_large_allocations, add_leaving, add_libc_hooks, add_process,
                    add_program, add_recording}) {
    add(native);
  }
  PyObject* globals = PyDict_New();
  PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins());
  PyObject* code = Py_CompileStringExFlags(glowplug_agent_boot, "<glowplug boot>", file_input, nullptr, 0);
  PyObject* launch = nullptr;
  if (code != nullptr && PyEval_EvalCode(code, globals, globals) != nullptr) {
    launch = PyObject_CallFunction(PyDict_GetItemString(globals, "boot"), "sOsi", glowplug_agent_sources, native,
                                   role == Role::serve ? "template" : "observer", role_number);
  }
  if (role != Role::serve) {
    PyErr_Clear();  // the program runs unobserved
    watch_disk_use();
    return;
  }
  if (launch != nullptr) run_program(launch);
  ::_exit(1);
}

// bash replaces getenv and unsetenv with its own, which do nothing this early; so these work on `environ` itself.
char** entry_of(std::string_view name) {
  char** entry = environ;
  while (*entry != nullptr && (!std::string_view(*entry).starts_with(name) || (*entry)[name.size()] != '=')) ++entry;
  return entry;
}

char* value_of(std::string_view name) {
  char* entry = *entry_of(name);
  return entry != nullptr ? entry + name.size() + 1 : nullptr;
}

void remove_variable(std::string_view name) {
  for (char** entry = entry_of(name); *entry != nullptr; ++entry) entry[0] = entry[1];
}

void remove_traces(int library_fd) {
  remove_variable(protocol::probe_variable);
  remove_variable(protocol::return_variable);
  ::close(library_fd);
  char ours[32];
  const int length = std::snprintf(ours, sizeof ours, "/proc/self/fd/%d", library_fd);
  char* list = value_of("LD_PRELOAD");
  char* start = list != nullptr ? std::strstr(list, ours) : nullptr;
  if (start == nullptr) return;
  char* end = start + length;
  if (start == list && *end == '\0') return remove_variable("LD_PRELOAD");
  *end != '\0' ? ++end : --start;
  std::memmove(start, end, std::strlen(end) + 1);
}

bool is_shell(std::string_view name) {
  return name == "sh" || name == "bash" || name == "dash" || name == "zsh";
}

bool may_lead_to_python(int count, char** arguments) {
  if (std::string_view(program_invocation_short_name) != "env") return is_shell(program_invocation_short_name);
  return count > 1 && (is_shell(arguments[1]) || std::strstr(arguments[1], "python") != nullptr);
}

// After the exec of a "#!" script, AT_EXECFN names the script, and its interpreter is the first argument.
const char* path_of_interpreter(char** arguments) {
  const auto* executed = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  struct stat file{};
  struct stat own{};
  const bool are_known = ::stat(executed, &file) == 0 && ::stat("/proc/self/exe", &own) == 0;
  return are_known && (file.st_dev != own.st_dev || file.st_ino != own.st_ino) ? arguments[0] : executed;
}

// A wrapper script has become Python. Now that the real command is known, glowplug takes it from the top.
void return_to_glowplug(char* destination, int count, char** arguments) {
  static char executable[4096];
  auto** command = static_cast<const char**>(std::calloc(count + 6, sizeof(char*)));
  std::strncpy(executable, path_of_interpreter(arguments), sizeof executable - 1);
  const char* glowplug = ::strsep(&destination, "\n");
  command[0] = protocol::unwrapped_title;
  command[1] = ::strsep(&destination, "\n");
  command[2] = destination;
  command[3] = executable;
  std::memcpy(static_cast<void*>(command + 4), static_cast<void*>(arguments), count * sizeof(char*));
  if (destination != nullptr) ::execv(glowplug, const_cast<char**>(command));
  std::free(static_cast<void*>(command));
}

__attribute__((constructor)) void on_load(int count, char** arguments) {
  char* setting = value_of(protocol::probe_variable);
  if (setting == nullptr || *setting == '\0') return;
  role = static_cast<Role>(*setting++);
  const auto next_number = [&] { return static_cast<int>(std::strtol(setting, &setting, 10)); };
  const int library_fd = next_number();
  role_number = next_number();
  const bool is_target = next_number() == ::getpid();
  if (is_target && may_lead_to_python(count, arguments)) return;

  char* destination = value_of(protocol::return_variable);
  remove_traces(library_fd);
  if (!is_target || !is_supported_python()) return;
  if (role == Role::unwrap) return return_to_glowplug(destination, count, arguments);
  if (role == Role::observe) open_journal(role_number);
  if (role == Role::serve) remember_start(count, arguments);
  call_when_interpreter_is_ready(start_agent);
}

}  // namespace
}  // namespace glowplug::probe
