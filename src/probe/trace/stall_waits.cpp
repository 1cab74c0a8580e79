// The light probe's line for a main thread that waits for a lock, a name or a peer. Timers and children are the
// program's own choice, and get none.
#undef _FORTIFY_SOURCE
#include <poll.h>
#include <pthread.h>

#include <algorithm>

#include "probe/trace/hooking.hpp"
#include "probe/trace/log_format.hpp"
#include "probe/trace/socket_address.hpp"
#include "probe/trace/stall_line.hpp"
#include "probe/trace/wait_observer.hpp"

namespace glowplug::probe {
namespace {

constexpr std::uint64_t length_of_a_start_ns = 60'000'000'000;
// Shorter waits are a conversation.
constexpr std::uint64_t shortest_wait_ns = 400'000'000;

pthread_t main_thread;
std::uint64_t start_over_ns = 0;
std::uint64_t waited_ns = 0;
std::uint64_t lookup_began_ns = 0;
std::uint64_t refused_since_ns = 0;
std::uint64_t last_refused_ns = 0;
NoteText last_subject;
NoteText host_looked_up;

__attribute__((constructor)) void remember_start() {
  main_thread = ::pthread_self();
  start_over_ns = monotonic_ns() + length_of_a_start_ns;
}

bool is_watched() {
  return ::pthread_equal(::pthread_self(), main_thread) != 0 && waited_ns < stall_ns && monotonic_ns() < start_over_ns;
}

void tell(std::uint64_t nanoseconds, Attempt attempt, std::string_view subject) {
  const KeepErrno kept;
  NoteText text{};
  subject.copy(text.data(), text.size() - 1);
  if (attempt == Attempt::connect) std::ranges::replace(text, ' ', ':');
  const char* what = attempt == Attempt::connect ? "waiting for " : "waiting for the lock on ";
  say(nanoseconds, attempt == Attempt::lookup ? "looking up the name " : what, text.data());
}

void add_wait(std::uint64_t since_ns, Attempt attempt, std::string_view subject) {
  const std::uint64_t elapsed_ns = monotonic_ns() - since_ns;
  if (elapsed_ns < shortest_wait_ns) return;
  waited_ns += elapsed_ns;
  if (waited_ns >= stall_ns) tell(waited_ns, attempt, subject);
}

void add_wait_for_peer(std::uint64_t since_ns, int socket) {
  if (monotonic_ns() - since_ns < shortest_wait_ns) return;
  const KeepErrno kept;
  // Unlike getpeername(), this also answers while a connection is being made. It wants the exact size.
  for (socklen_t size : {sizeof(sockaddr_in6), sizeof(sockaddr_in)}) {
    sockaddr_in6 room{};
    const auto* peer = reinterpret_cast<sockaddr*>(&room);
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERNAME, &room, &size) != 0 || !is_internet(peer)) continue;
    add_wait(since_ns, Attempt::connect, peer_text(peer).data());
    return;
  }
}

}  // namespace

void was_refused(Attempt attempt, std::string_view subject) {
  if (!is_watched()) return;
  const std::uint64_t now_ns = monotonic_ns();
  // Work may lie between two attempts that are far apart.
  if (subject != last_subject.data() || now_ns > last_refused_ns + stall_ns) refused_since_ns = now_ns;
  last_refused_ns = now_ns;
  last_subject[subject.copy(last_subject.data(), last_subject.size() - 1)] = '\0';
  if (attempt != Attempt::lookup && now_ns >= refused_since_ns + stall_ns)
    tell(now_ns - refused_since_ns, attempt, subject);
}

void was_blocked(Attempt attempt, std::string_view subject, std::uint64_t since_ns) {
  if (is_watched()) add_wait(since_ns, attempt, subject);
}

void lookup_began(std::string_view host) {
  if (!is_watched()) return;
  lookup_began_ns = monotonic_ns();
  host_looked_up[host.copy(host_looked_up.data(), host_looked_up.size() - 1)] = '\0';
}

void lookup_ended(std::string_view /*addresses*/) {
  if (is_watched()) add_wait(lookup_began_ns, Attempt::lookup, host_looked_up.data());
}

void has_missed(Attempt /*attempt*/, std::string_view /*subject*/) {}
void got_through() {
  if (is_watched()) last_refused_ns = 0;
}

void began_call(const std::array<std::uint64_t, 5>& /*call*/) {}
void ended_call() {}
void began_connecting(int /*socket*/, std::string_view /*peer*/) {}
void began_listening(std::uint16_t /*port*/) {}

// Python waits here for a socket that has a timeout. A long wait is made in two parts, to speak between them.
GLOWPLUG_HOOK int poll(pollfd* descriptors, nfds_t count, int timeout_ms) {
  const auto next = next_definition<::poll>("poll");
  if (count != 1 || timeout_ms == 0 || !is_watched()) return next(descriptors, count, timeout_ms);
  constexpr int stall_ms = stall_ns / 1'000'000;
  const bool is_long = timeout_ms < 0 || timeout_ms > stall_ms;
  const std::uint64_t since_ns = monotonic_ns();
  const int ready = next(descriptors, count, is_long ? stall_ms : timeout_ms);
  if (ready >= 0) add_wait_for_peer(since_ns, descriptors->fd);
  return ready == 0 && is_long ? next(descriptors, count, timeout_ms < 0 ? timeout_ms : timeout_ms - stall_ms) : ready;
}

GLOWPLUG_HOOK ssize_t recv(int socket, void* buffer, size_t size, int flags) {
  const std::uint64_t since_ns = is_watched() ? monotonic_ns() : 0;
  const ssize_t count = next_definition<::recv>("recv")(socket, buffer, size, flags);
  if (since_ns != 0) add_wait_for_peer(since_ns, socket);
  return count;
}

}  // namespace glowplug::probe
