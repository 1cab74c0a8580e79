// What happens when the loader brings this library into a process.
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "probe/protocol.hpp"
#include "probe/python/audit.hpp"
#include "probe/python/leaving.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"
#include "probe/python/program.hpp"
#include "probe/python/quiet_libraries.hpp"
#include "probe/python/saving.hpp"
#include "probe/python/traces.hpp"
#include "probe/snapshot/snapshot.hpp"

extern "C" const char glowplug_agent_boot[];
extern "C" const char glowplug_agent_sources[];

namespace glowplug::probe {
namespace {

using protocol::Role;

Role role;

bool is_supported_python() {
  if (PySys_AddAuditHook == nullptr || Py_GetVersion == nullptr || _PyRuntime == nullptr) return false;
  const std::string_view version = Py_GetVersion();
  return version.starts_with("3.") && std::strtol(version.data() + 2, nullptr, 10) <= 14;
}

void start_agent() {
  PyObject* native = PyDict_New();
  for (auto* add : {add_audit,
                    add_calls,
                    add_channel,
                    add_children,
                    add_disk_use,
                    add_driver,
                    add_effects,
                    add_fork_handlers,
                    add_held_output,
                    add_intercept,
                    add_journal,
                    add_language_runtimes,
                    add_large_allocations,
                    add_leaving,
                    add_namespaces,
                    add_process,
                    add_questions,
                    add_recording,
                    add_restart,
                    add_saving,
                    add_variables}) {
    add(native);
  }
  PyObject* globals = PyDict_New();
  PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins());
  PyObject* code = Py_CompileStringExFlags(glowplug_agent_boot, "<glowplug boot>", file_input, nullptr, 0);
  PyObject* launch = nullptr;
  if (code != nullptr && PyEval_EvalCode(code, globals, globals) != nullptr) {
    const char* entry = role == Role::build     ? "preload.builder"
                        : role == Role::compile ? "observe.compiler"
                        : role == Role::read    ? "observe.reader"
                                                : "observe.ordinary";
    launch = PyObject_CallFunction(PyDict_GetItemString(globals, "boot"), "sOs", glowplug_agent_sources, native, entry);
  }
  if (role == Role::observe) return PyErr_Clear();  // after an error the program runs unobserved
  if (launch != nullptr) run_program(launch);
  PyErr_Print();
  ::_exit(protocol::own_failure);
}

bool is_shell(std::string_view name) {
  return name == "sh" || name == "bash" || name == "dash" || name == "zsh";
}

bool may_lead_to_python(int count, char** arguments) {
  if (std::string_view(program_invocation_short_name) != "env") return is_shell(program_invocation_short_name);
  return count > 1 && (is_shell(arguments[1]) || std::strstr(arguments[1], "python") != nullptr);
}

const char* executed_file() {
  return reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
}

// After the exec of a "#!" script, AT_EXECFN names the script, and its interpreter is the first argument.
const char* path_of_interpreter(char** arguments) {
  const char* executed = executed_file();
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

Role role_named(std::string_view text) {
  const auto names = names_like(Role());
  return static_cast<Role>(std::ranges::find_if(names, [&](auto name) { return text.starts_with(name); }) -
                           names.begin());
}

__attribute__((constructor)) void on_load(int count, char** arguments) {
  char* setting = value_of(protocol::probe_variable);
  if (setting == nullptr || std::strchr(setting, ' ') == nullptr) return;
  role = role_named(setting);
  setting = std::strchr(setting, ' ');
  const auto next_number = [&] { return static_cast<int>(std::strtol(setting, &setting, 10)); };
  const int library_fd = next_number();
  const int order_fd = next_number();
  const int snapshot_fd = next_number();
  const bool is_target = next_number() == ::getpid();
  if (is_target && may_lead_to_python(count, arguments)) return;

  if (is_target && role == Role::resume) {
    char& tries_left = setting[1];
    const ResumeTrouble trouble = try_to_resume(snapshot_fd, library_fd, order_fd, count, arguments);
    if (trouble == ResumeTrouble::address_is_taken && --tries_left > '0') ::execv(executed_file(), arguments);
    ::close(snapshot_fd);
    role = Role::observe;
  }
  const char* destination = value_of(protocol::return_variable);
  char* copy = destination != nullptr ? ::strdup(destination) : nullptr;
  remove_traces(library_fd);
  if (!is_target) return;
  if (!is_supported_python()) return void(::close(order_fd));
  if (role == Role::unwrap) return return_to_glowplug(copy, count, arguments);
  keep_order(order_fd);
  register_last_exit_handler();
  if (role == Role::build) {
    snapshot::prepare_for_saving();
    keep_quiet_handlers_apart();
    remember_start(count, arguments);
  }
  call_when_interpreter_is_ready(start_agent);
}

}  // namespace
}  // namespace glowplug::probe
