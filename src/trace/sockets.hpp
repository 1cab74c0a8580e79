#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace glowplug::trace {

struct InternetSocket {
  std::string peer;  // its address; empty if there is none
  int peer_port = 0;
  int own_port = 0;
};

// From the text of /proc/net/tcp, tcp6, udp or udp6.
std::optional<InternetSocket> internet_socket_in(std::string_view table, std::string_view inode);

// "10.0.0.1:443" or "[::1]:443".
std::string endpoint_text(std::string_view address, int port);
// An IPv4 address without the prefix that an IPv6 socket gives it.
std::string plain_address(std::string_view address);

}  // namespace glowplug::trace
