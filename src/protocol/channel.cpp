#include "protocol/channel.hpp"

#include <array>

#include "base/error.hpp"
#include "probe/wire.hpp"

namespace glowplug {
namespace {

ucred peer_of(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace

Channel::Channel(Fd socket) : socket_(std::move(socket)) {
  const timeval limit{.tv_sec = 5};  // for a peer that stops half-way through a message
  ::setsockopt(fd(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  ::setsockopt(fd(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

std::pair<Channel, Fd> Channel::make_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw errno_error("cannot make a socket");
  return {Channel(Fd(ends[0])), Fd(ends[1])};
}

bool Channel::peer_is_this_user() const {
  return peer_of(fd()).uid == ::geteuid();
}

pid_t Channel::peer_pid() const {
  return peer_of(fd()).pid;
}

bool Channel::send(const protocol::Message& message, const std::vector<int>& fds) const {
  return wire::send_frame(fd(), protocol::encode(message), fds);
}

Received Channel::receive(Instant deadline) {
  if (!socket_ || !wait_readable(fd(), deadline)) return {};
  wire::Head head;
  const bool has_head = wire::receive_head(fd(), head);
  Received received{.fds = std::vector<Fd>(head.fds, head.fds + head.fd_count)};
  std::string body(has_head ? head.length : 0, '\0');
  if (has_head && wire::receive_body(fd(), body)) received.message = protocol::decode<protocol::Message>(body);
  if (!received) close();
  return received;
}

}  // namespace glowplug
