// A template's idle life: fork when the keeper says so, and tell it what becomes of each fork.
#include <poll.h>
#include <sys/wait.h>

#include <cstdio>

#include "probe/python/module.hpp"
#include "probe/python/wire.hpp"

namespace glowplug::probe {
namespace {

void report_children(int keeper) {
  int status = 0;
  pid_t child = 0;
  while ((child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
    char text[64];
    const int length = std::snprintf(text, sizeof text, "kind=child%cpid=%d%cstatus=%d%c", 0, child, 0, status, 0);
    wire::send_frame(keeper, {text, static_cast<std::size_t>(length)});
  }
}

PyObject* serve(PyObject*, PyObject* arguments) {
  int keeper = 0;
  if (PyArg_ParseTuple(arguments, "i", &keeper) == 0) return nullptr;
  struct sigaction wake{};
  wake.sa_handler = [](int) {};
  struct sigaction inherited{};
  ::sigaction(SIGCHLD, &wake, &inherited);
  sigset_t only_children;
  sigset_t usual;
  sigemptyset(&only_children);
  sigaddset(&only_children, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &only_children, &usual);

  while (true) {
    report_children(keeper);
    pollfd socket{.fd = keeper, .events = POLLIN};
    if (::ppoll(&socket, 1, nullptr, &usual) <= 0) continue;
    wire::Head head;
    if (!wire::receive_head(keeper, head)) ::_exit(0);
    PyOS_BeforeFork();
    if (::fork() == 0) {
      ::close(keeper);
      ::sigaction(SIGCHLD, &inherited, nullptr);
      ::sigprocmask(SIG_SETMASK, &usual, nullptr);
      PyOS_AfterFork_Child();
      return Py_BuildValue("(ii)", head.fds[0], head.fd_count > 1 ? head.fds[1] : -1);
    }
    PyOS_AfterFork_Parent();
    for (const int fd : std::span(head.fds, head.fd_count)) ::close(fd);
  }
}

// Runs the fork handlers of native thread pools, which end their threads, and no Python code.
PyObject* fork_and_discard(PyObject*, PyObject*) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return none();
}

}  // namespace

void add_fork_server(PyObject* module) {
  define(module, "serve", serve);
  define(module, "fork_and_discard", fork_and_discard);
}

}  // namespace glowplug::probe
