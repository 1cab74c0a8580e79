#pragma once

#include <sys/types.h>

#include <optional>
#include <utility>
#include <vector>

#include "base/fd.hpp"
#include "base/message.hpp"

namespace glowplug {

// One end of a Unix socket that carries messages and descriptors. No call on it blocks for long.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket);
  // This end, and the other for another process.
  static std::pair<Channel, Fd> make_pair();

  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool has_input() const { return socket_ && wait_readable(fd(), now()); }
  [[nodiscard]] bool peer_is_this_user() const;
  [[nodiscard]] pid_t peer_pid() const;
  Fd release() { return std::move(socket_); }
  void close() { socket_.reset(); }

  bool send(const Message& message, const std::vector<int>& fds = {}) const;
  // Nothing at the deadline. If the peer has gone, nothing too, and the channel closes.
  std::optional<Message> receive(Instant deadline, std::vector<Fd>* fds = nullptr);
  std::optional<Message> try_receive() { return receive(now()); }

 private:
  Fd socket_;
};

}  // namespace glowplug
