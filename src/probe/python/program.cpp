// The program is started from here, and not from the agent, so that no Python frame lies beneath its own.
#include "probe/python/program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "probe/protocol.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/leaving.hpp"
#include "probe/python/module.hpp"
#include "probe/python/process.hpp"

namespace glowplug::probe {
namespace {

pid_t program = 0;
char client_status_path[32];

PyObject* execute(std::string_view kind, PyObject* target, PyObject* context) {
  if (kind == "call") return PyObject_Call(target, context, nullptr);
  if (kind == "code") return PyEval_EvalCode(target, context, context);
  const char* path = view(target).data();
  FILE* script = std::fopen(path, "rbe");
  if (script == nullptr) return os_error();
  PyCompilerFlags flags{0, static_cast<int>(std::strtol(Py_GetVersion() + 2, nullptr, 10))};
  return PyRun_FileExFlags(script, path, file_input, context, context, 1, &flags);
}

// A program in a spare may watch its parent, so as to end when it does. Safe in a signal handler.
pid_t parent_of_client() {
  if (program == 0 || ::getpid() != program) return 0;
  char text[512] = {};
  const int file = ::open(client_status_path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const bool is_read = ::pread(file, text, sizeof text - 1, 0) > 0;
  ::close(file);
  const char* name_end = is_read ? std::strrchr(text, ')') : nullptr;
  return name_end != nullptr ? static_cast<pid_t>(std::strtol(name_end + sizeof ") S", nullptr, 10)) : 0;
}

}  // namespace

void run_program(PyObject* launch) {
  pid_t client = 0;
  unsigned long long blocked = 0;
  const char* kind = nullptr;
  PyObject *target, *context, *on_return, *on_status;
  if (PyArg_ParseTuple(launch, "iKsOOOO", &client, &blocked, &kind, &target, &context, &on_return, &on_status) == 0)
    ::_exit(protocol::failure_status);
  std::snprintf(client_status_path, sizeof client_status_path, "/proc/%d/stat", client);
  if (client != 0) program = ::getpid();
  prepare_to_leave(client);
  set_signal_mask(blocked);

  Py_DecRef(execute(kind, target, context));
  const bool was_interrupted = PyErr_Occurred() == PyExc_KeyboardInterrupt;
  const bool has_exited = PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_SystemExit) != 0;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyObject* exit_request = Py_BuildValue("(O)", has_exited ? value : none_object());
  PyObject* requested = call_agent(on_return, exit_request);
  int status = requested != nullptr ? static_cast<int>(PyLong_AsLong(requested)) : 1;
  Py_DecRef(exit_request);
  PyErr_Restore(type, value, traceback);
  if (type != nullptr && !has_exited) {
    PyErr_Print();
    status = 1;
  }
  PyErr_Clear();
  tell_agent(on_status, Py_BuildValue("(iii)", status, has_exited ? 1 : 0, was_interrupted ? 1 : 0));
  Py_DecRef(launch);

  // The agent usually ends the process from inside this call.
  if (Py_FinalizeEx() < 0) status = 120;
  if (was_interrupted) {
    std::signal(SIGINT, SIG_DFL);
    ::kill(::getpid(), SIGINT);
    status = 128 + SIGINT;
  }
  std::exit(status);
}

}  // namespace glowplug::probe

INTERPOSED pid_t getppid() noexcept {
  const pid_t parent = glowplug::probe::parent_of_client();
  return parent > 0 ? parent : NEXT(getppid)();
}
