#include <fcntl.h>
#include <poll.h>

#include "probe/python/module.hpp"
#include "probe/wire.hpp"

namespace glowplug::probe {
namespace {

PyObject* send(PyObject*, PyObject* arguments) {
  int socket = 0;
  PyObject* body = nullptr;
  if (PyArg_ParseTuple(arguments, "iS", &socket, &body) == 0) return nullptr;
  return integer(wire::send_frame(socket, view(body)) ? 1 : 0);
}

PyObject* receive(PyObject*, PyObject* arguments) {
  int socket = 0;
  if (PyArg_ParseTuple(arguments, "i", &socket) == 0) return nullptr;
  wire::Head head;
  if (!wire::receive_head(socket, head)) return none();
  PyObject* body = PyBytes_FromStringAndSize(nullptr, head.length);
  if (body == nullptr) return nullptr;
  if (!wire::receive_body(socket, {const_cast<char*>(view(body).data()), head.length})) return none();
  PyObject* fds = PyList_New(0);
  for (const int fd : std::span(head.fds, head.fd_count)) append(fds, integer(fd));
  return Py_BuildValue("(NN)", body, fds);
}

PyObject* first_readable(PyObject*, PyObject* arguments) {
  pollfd sockets[2] = {{.events = POLLIN}, {.events = POLLIN}};
  int milliseconds = 0;
  if (PyArg_ParseTuple(arguments, "iii", &sockets[0].fd, &sockets[1].fd, &milliseconds) == 0) return nullptr;
  if (TEMP_FAILURE_RETRY(::poll(sockets, 2, milliseconds)) <= 0) return integer(-1);
  return integer(sockets[sockets[0].revents != 0 ? 0 : 1].fd);
}

PyObject* move_up(PyObject*, PyObject* arguments) {
  int fd = 0;
  int lowest = 0;
  if (PyArg_ParseTuple(arguments, "ii", &fd, &lowest) == 0) return nullptr;
  const int moved = ::fcntl(fd, F_DUPFD_CLOEXEC, lowest);
  if (moved < 0) return os_error();
  ::close(fd);
  return integer(moved);
}

}  // namespace

void add_channel(PyObject* module) {
  define(module, "send", send);
  define(module, "receive", receive);
  define(module, "first_readable", first_readable);
  define(module, "move_up", move_up);
}

}  // namespace glowplug::probe
