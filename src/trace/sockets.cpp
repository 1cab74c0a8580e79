#include "trace/sockets.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "base/text.hpp"

namespace glowplug::trace {
namespace {

int port_of(const std::string& endpoint) {
  return static_cast<int>(std::strtol(endpoint.c_str() + endpoint.find(':') + 1, nullptr, 16));
}

// The kernel prints each four bytes of an address as one native number, in hexadecimal.
std::string address_of(const std::string& endpoint) {
  const std::string digits = endpoint.substr(0, endpoint.find(':'));
  std::array<std::uint32_t, 4> parts{};
  for (std::size_t index = 0; index < parts.size() && 8 * index < digits.size(); ++index) {
    parts[index] = std::strtoul(digits.substr(8 * index, 8).c_str(), nullptr, 16);
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(digits.size() > 8 ? AF_INET6 : AF_INET, parts.data(), text.data(), text.size());
  return plain_address(text.data());
}

}  // namespace

std::optional<InternetSocket> internet_socket_in(std::string_view table, std::string_view inode) {
  const std::string wanted = fmt::format(" {} ", inode);
  for (auto at = table.find(wanted); at != std::string_view::npos; at = table.find(wanted, at + 1)) {
    const std::size_t start = table.rfind('\n', at) + 1;
    const Strings fields = words(table.substr(start, table.find('\n', at) - start));
    constexpr std::size_t inode_field = 9;
    if (fields.size() <= inode_field || fields[inode_field] != inode) continue;
    const int peer_port = port_of(fields[2]);
    return InternetSocket{peer_port != 0 ? address_of(fields[2]) : "", peer_port, port_of(fields[1])};
  }
  return std::nullopt;
}

std::string endpoint_text(std::string_view address, int port) {
  return contains(address, ":") ? fmt::format("[{}]:{}", address, port) : fmt::format("{}:{}", address, port);
}

std::string plain_address(std::string_view address) {
  constexpr std::string_view mapped = "::ffff:";
  return std::string(address.substr(address.starts_with(mapped) && contains(address, ".") ? mapped.size() : 0));
}

}  // namespace glowplug::trace
