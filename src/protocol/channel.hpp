#pragma once

#include <sys/types.h>

#include <utility>

#include "base/fd.hpp"
#include "protocol/protocol.hpp"

namespace glowplug {

// A message that has arrived, with the descriptors that came with it.
struct Received {
  std::optional<protocol::Message> message;
  std::vector<Fd> fds;

  explicit operator bool() const { return message.has_value(); }
  template <typename Kind>
  [[nodiscard]] const Kind* as() const {
    return message ? std::get_if<Kind>(&*message) : nullptr;
  }
  Fd take_fd() { return fds.empty() ? Fd() : std::move(fds.front()); }
};

// One end of a Unix socket that carries messages and descriptors. No call on it blocks for long.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket);
  // This end, and the other for another process.
  static std::pair<Channel, Fd> make_pair();

  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool peer_is_this_user() const;
  [[nodiscard]] pid_t peer_pid() const;
  Fd release() { return std::move(socket_); }
  void close() { socket_.reset(); }

  bool send(const protocol::Message& message, const std::vector<int>& fds = {}) const;
  // Nothing at the deadline. If the peer has gone, nothing too, and the channel closes.
  Received receive(Instant deadline);
  Received try_receive() { return receive(now()); }

 private:
  Fd socket_;
};

}  // namespace glowplug
