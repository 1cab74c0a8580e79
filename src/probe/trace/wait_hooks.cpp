// Name lookups, and the attempts at locks, connections and children between which a program that polls sleeps.
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "probe/trace/hooking.hpp"
#include "probe/trace/log_format.hpp"
#include "probe/trace/socket_address.hpp"
#include "probe/trace/wait_observer.hpp"

namespace glowplug::probe {
namespace {

template <typename Lock>
int observed_lock(int file, Lock lock) {
  constexpr std::uint64_t long_ns = 100'000'000;
  const std::uint64_t since_ns = monotonic_ns();
  const NotedCall noted(SYS_flock, file);
  const int result = lock();
  const KeepErrno kept;
  const bool is_taken = result != 0 && (errno == EWOULDBLOCK || errno == EACCES);
  if (monotonic_ns() > since_ns + long_ns) was_blocked(Attempt::lock, OpenFile(file).path(), since_ns);
  if (result == 0) got_through();
  if (is_taken) was_refused(Attempt::lock, OpenFile(file).path());
  return result;
}

template <typename Fcntl>
int observed_fcntl(Fcntl* next, int file, int command, void* argument) {
  constexpr int try_lock_of_open_file = 37;  // F_OFD_SETLK, and the next is F_OFD_SETLKW
  const bool locks = command == F_SETLK || command == F_SETLKW || command == try_lock_of_open_file ||
                     command == try_lock_of_open_file + 1;
  const auto call = [&] { return next(file, command, argument); };
  return locks ? observed_lock(file, call) : call();
}

template <typename Lookup>
int observed_lookup(const char* host, Lookup lookup) {
  lookup_began(host != nullptr ? host : "");
  const int result = lookup();
  lookup_ended("");
  return result;
}

}  // namespace

GLOWPLUG_HOOK int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** answer) {
  lookup_began(host != nullptr ? host : "");
  const int error = next_definition<::getaddrinfo>("getaddrinfo")(host, service, hints, answer);
  const KeepErrno kept;
  NoteText addresses{' '};
  std::size_t size = 1;
  for (const addrinfo* each = error == 0 ? *answer : nullptr; each != nullptr; each = each->ai_next) {
    if (size + sizeof(AddressText) + 1 > addresses.size()) break;
    size += std::sprintf(&addresses[size], "%s ", host_in(each->ai_addr).data());
  }
  lookup_ended(addresses.data());
  const bool wants_number = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
  if (error != 0 && host != nullptr && !wants_number) was_refused(Attempt::lookup, host);
  if (error == 0) got_through();
  return error;
}

GLOWPLUG_HOOK int getnameinfo(const sockaddr* address, socklen_t size, char* host, socklen_t host_size, char* service,
                              socklen_t service_size, int flags) {
  const auto next = next_definition<::getnameinfo>("getnameinfo");
  return observed_lookup(size >= sizeof(sockaddr_in) ? host_in(address).data() : "",
                         [&] { return next(address, size, host, host_size, service, service_size, flags); });
}

GLOWPLUG_HOOK int gethostbyname_r(const char* host, hostent* entry, char* buffer, size_t size, hostent** answer,
                                  int* error) {
  const auto next = next_definition<::gethostbyname_r>("gethostbyname_r");
  return observed_lookup(host, [&] { return next(host, entry, buffer, size, answer, error); });
}

GLOWPLUG_HOOK int gethostbyaddr_r(const void* address, socklen_t address_size, int family, hostent* entry, char* buffer,
                                  size_t size, hostent** answer, int* error) {
  const auto next = next_definition<::gethostbyaddr_r>("gethostbyaddr_r");
  return observed_lookup(text_of_address(family, address).data(),
                         [&] { return next(address, address_size, family, entry, buffer, size, answer, error); });
}

GLOWPLUG_HOOK int connect(int socket, const sockaddr* address, socklen_t size) {
  const std::uint64_t since_ns = monotonic_ns();
  const NotedCall noted(SYS_connect, socket);
  const int result = next_definition<::connect>("connect")(socket, address, size);
  const KeepErrno kept;
  const int error = result == 0 ? 0 : errno;
  if (error == EFAULT || error == EINVAL || error == EBADF || !is_internet(address)) {
    began_connecting(-1, "");
    return result;
  }
  const auto peer = peer_text(address);
  began_connecting(socket, peer.data());
  was_blocked(Attempt::connect, peer.data(), since_ns);
  if (error == 0 || error == EINPROGRESS) {
    got_through();
    has_missed(Attempt::connect, peer.data());  // it may yet fail, or be told to ask again
  } else {
    was_refused(Attempt::connect, peer.data());
  }
  return result;
}

GLOWPLUG_HOOK int listen(int socket, int backlog) noexcept {
  const int result = next_definition<::listen>("listen")(socket, backlog);
  const KeepErrno kept;
  sockaddr_in6 room{};
  auto* address = reinterpret_cast<sockaddr*>(&room);
  socklen_t size = sizeof room;
  if (result == 0 && ::getsockname(socket, address, &size) == 0 && is_internet(address)) {
    began_listening(port_in(address));
  }
  return result;
}

GLOWPLUG_HOOK int flock(int file, int operation) noexcept {
  return observed_lock(file, [&] { return next_definition<::flock>("flock")(file, operation); });
}

GLOWPLUG_HOOK int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return observed_fcntl(next_definition<::fcntl>("fcntl"), file, command, argument);
}

// The same function, as programs that are built with glibc 2.28 or later name it.
GLOWPLUG_HOOK int fcntl_64(int file, int command, void* argument) __asm__("fcntl64");
GLOWPLUG_HOOK int fcntl_64(int file, int command, void* argument) {
  return observed_fcntl(next_definition<::fcntl>("fcntl"), file, command, argument);
}

GLOWPLUG_HOOK pid_t waitpid(pid_t child, int* status, int options) {
  const NotedCall noted(SYS_wait4, child);
  const pid_t result = next_definition<::waitpid>("waitpid")(child, status, options);
  if (result == 0) {
    std::array<char, 16> id;
    std::sprintf(id.data(), "%d", child);
    has_missed(Attempt::child, id.data());
  }
  return result;
}

namespace {

// Signal handlers and children of vfork call these, and must not ask the loader.
__attribute__((constructor)) void find_wait_functions() {
  next_definition<::fcntl>("fcntl");
  next_definition<::waitpid>("waitpid");
}

}  // namespace
}  // namespace glowplug::probe
