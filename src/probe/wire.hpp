#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "probe/protocol.hpp"

// Frames on a Unix stream socket: a 32-bit length, which may carry descriptors, then that many bytes.
// It uses libc alone, so that glowplug and the library share it.
namespace glowplug::wire {

constexpr std::uint32_t largest_frame = 64 << 20;

struct Head {
  std::uint32_t length = 0;
  std::size_t fd_count = 0;
  int fds[protocol::most_passed_fds];
};

inline bool send_frame(int socket, std::string_view body, std::span<const int> fds = {}) {
  auto length = static_cast<std::uint32_t>(body.size());
  iovec parts[] = {{&length, sizeof length}, {const_cast<char*>(body.data()), body.size()}};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof Head::fds)] = {};
  msghdr message{.msg_iov = parts, .msg_iovlen = 2};
  if (fds.size() > protocol::most_passed_fds) return false;
  if (!fds.empty()) {
    message.msg_control = control;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  ssize_t sent = TEMP_FAILURE_RETRY(::sendmsg(socket, &message, MSG_NOSIGNAL));
  if (sent < static_cast<ssize_t>(sizeof length)) return false;
  for (body.remove_prefix(sent - sizeof length); !body.empty(); body.remove_prefix(sent)) {
    sent = TEMP_FAILURE_RETRY(::send(socket, body.data(), body.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
  }
  return true;
}

inline bool receive_head(int socket, Head& head) {
  iovec part{&head.length, sizeof head.length};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof head.fds)];
  msghdr message{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof head.length) return false;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    head.fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    std::memcpy(head.fds, CMSG_DATA(rights), head.fd_count * sizeof(int));
  }
  return (message.msg_flags & MSG_CTRUNC) == 0 && head.length <= largest_frame;
}

inline bool receive_body(int socket, std::span<char> body) {
  while (!body.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::recv(socket, body.data(), body.size(), 0));
    if (count <= 0) return false;
    body = body.subspan(count);
  }
  return true;
}

}  // namespace glowplug::wire
