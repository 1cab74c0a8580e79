// A snapshot's address layout repeats, which would help whoever attacks a program over the network.
#include <netinet/in.h>
#include <sys/socket.h>

#include "probe/loaded_objects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"

namespace glowplug::probe {
namespace {

bool reaches_other_machines(int socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return false;
  constexpr unsigned char loopback = 127;
  if (address.sin6_family == AF_INET)
    return ntohl(reinterpret_cast<sockaddr_in*>(&address)->sin_addr.s_addr) >> 24 != loopback;
  if (address.sin6_family != AF_INET6) return false;
  return IN6_IS_ADDR_V4MAPPED(&address.sin6_addr) ? address.sin6_addr.s6_addr[12] != loopback
                                                  : !IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
}

// These trust whoever connects anyway.
bool is_distributed_training(const void* caller) {
  const char* library = LoadedObject::at(caller).file();
  return std::strstr(library, "/libtorch_") != nullptr || std::strstr(library, "/libnccl") != nullptr;
}

}  // namespace
}  // namespace glowplug::probe

INTERPOSED int listen(int socket, int backlog) noexcept {
  using namespace glowplug::probe;
  const int result = NEXT(listen)(socket, backlog);
  if (result == 0 && reaches_other_machines(socket) && !is_distributed_training(__builtin_return_address(0)))
    journal(entry::Listened{});
  return result;
}
