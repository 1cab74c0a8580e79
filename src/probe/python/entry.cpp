// What happens when the loader brings this library into a process.
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "probe/follow/traces.hpp"
#include "probe/protocol.hpp"
#include "probe/python/audit.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/leaving.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"
#include "probe/python/program.hpp"
#include "probe/python/saving.hpp"
#include "probe/python/teardown.hpp"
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
  return version.starts_with("3.") && std::strtol(version.data() + 2, nullptr, 10) <= 15;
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
                    add_footprint,
                    add_fork_handlers,
                    add_held_output,
                    add_intercept,
                    add_journal,
                    add_language_runtimes,
                    add_large_allocations,
                    add_leaving,
                    add_loads,
                    add_namespaces,
                    add_native_libraries,
                    add_offers,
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
  ::_exit(protocol::failure_status);
}

// After "#!/usr/bin/env python".
bool leads_to_python(int count, char** arguments) {
  return std::string_view(program_invocation_short_name) == "env" && count > 1 &&
         std::strstr(arguments[1], "python") != nullptr;
}

const char* executed_file() {
  return reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
}

Role role_named(std::string_view text) {
  const auto names = names_like(Role());
  return static_cast<Role>(std::ranges::find_if(names, [&](auto name) { return text.starts_with(name); }) -
                           names.begin());
}

__attribute__((constructor)) void on_load(int count, char** arguments) {
  char* setting = value_in(environ, protocol::probe_variable);
  if (setting == nullptr || std::strchr(setting, ' ') == nullptr) return;
  role = role_named(setting);
  setting = std::strchr(setting, ' ');
  const auto next_number = [&] { return static_cast<int>(std::strtol(setting, &setting, 10)); };
  const int library_fd = next_number();
  const int order_fd = next_number();
  const int snapshot_fd = next_number();
  const bool is_target = next_number() == ::getpid();
  if (is_target && leads_to_python(count, arguments)) return;

  if (is_target && role == Role::resume) {
    char& tries_left = setting[1];
    const ResumeTrouble trouble = try_to_resume(snapshot_fd, library_fd, order_fd, count, arguments);
    if (trouble == ResumeTrouble::address_is_taken && --tries_left > '0') ::execv(executed_file(), arguments);
    ::close(snapshot_fd);
    role = Role::observe;
  }
  hide_probe(library_fd);
  if (!is_target) return;
  if (!is_supported_python()) return void(::close(order_fd));
  keep_order(order_fd);
  register_last_exit_handler();
  if (role == Role::build) {
    snapshot::prepare_for_saving();
    keep_quiet_handlers_apart();
    begin_notes();
    remember_start(count, arguments);
  }
  call_when_interpreter_is_ready(start_agent);
}

}  // namespace
}  // namespace glowplug::probe
