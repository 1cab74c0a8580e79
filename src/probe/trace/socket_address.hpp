#pragma once

#include <arpa/inet.h>

#include <array>
#include <cstdint>
#include <cstdio>

namespace glowplug::probe {

using AddressText = std::array<char, INET6_ADDRSTRLEN>;

inline bool is_internet(const sockaddr* address) {
  return address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

inline AddressText text_of_address(int family, const void* bytes) {
  AddressText text{};
  if (bytes != nullptr) ::inet_ntop(family, bytes, text.data(), text.size());
  return text;
}

inline AddressText host_in(const sockaddr* address) {
  if (!is_internet(address)) return {};
  if (address->sa_family == AF_INET) {
    return text_of_address(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  }
  return text_of_address(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

// Both families keep it in the same place.
inline std::uint16_t port_in(const sockaddr* address) {
  return ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port);
}

// As a note's subject: "ADDRESS PORT".
inline std::array<char, sizeof(AddressText) + 8> peer_text(const sockaddr* address) {
  std::array<char, sizeof(AddressText) + 8> text;
  std::snprintf(text.data(), text.size(), "%s %d", host_in(address).data(), port_in(address));
  return text;
}

}  // namespace glowplug::probe
