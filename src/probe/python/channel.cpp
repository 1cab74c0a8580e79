#include <fcntl.h>
#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdio>

#include "probe/python/module.hpp"
#include "probe/wire.hpp"

namespace glowplug::probe {
namespace {

// An address holds 107 bytes, so the file is named by a descriptor.
PyObject* connect(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  const int file = ::open(path, O_PATH | O_CLOEXEC);
  const int socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
  const bool is_connected = ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  ::close(file);
  if (!is_connected) ::close(socket);
  return integer(is_connected ? socket : -1);
}

PyObject* send(PyObject*, PyObject* arguments) {
  int socket = 0;
  PyObject* body = nullptr;
  PyObject* list = nullptr;
  if (PyArg_ParseTuple(arguments, "iSO", &socket, &body, &list) == 0) return nullptr;
  int fds[protocol::most_passed_fds];
  const ssize_t count = std::min<ssize_t>(PyList_Size(list), std::size(fds));
  for (ssize_t index = 0; index < count; ++index)
    fds[index] = static_cast<int>(PyLong_AsLong(PyList_GetItem(list, index)));
  return integer(wire::send_frame(socket, view(body), std::span(fds, count)) ? 1 : 0);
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
  define(module, "connect", connect);
  define(module, "send", send);
  define(module, "receive", receive);
  define(module, "first_readable", first_readable);
  define(module, "move_up", move_up);
}

}  // namespace glowplug::probe
