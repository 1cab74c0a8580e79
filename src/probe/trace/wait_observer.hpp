#pragma once

#include <string_view>

#include "probe/trace/thread_notes.hpp"

// What wait_hooks.cpp and file_hooks.cpp tell of the calling thread. note_writer.cpp and stall_waits.cpp each define
// these functions, in a library of their own.
namespace glowplug::probe {

void was_refused(Attempt attempt, std::string_view subject);
void has_missed(Attempt attempt, std::string_view subject);
// After a call that may have taken long. The tracer has seen that for itself.
void was_blocked(Attempt attempt, std::string_view subject, std::uint64_t since_ns);
// It has a lock or a connection, so the last refusal is over.
void got_through();

void lookup_began(std::string_view host);
void lookup_ended(std::string_view addresses);
void began_connecting(int socket, std::string_view peer);
void began_listening(std::uint16_t port);

void began_call(const std::array<std::uint64_t, 5>& call);
void ended_call();

// Lasts as long as a system call that may sleep.
class NotedCall {
 public:
  template <typename... Arguments>
  explicit NotedCall(long number, Arguments... arguments) {
    began_call({static_cast<std::uint64_t>(number), (std::uint64_t)arguments...});
  }
  NotedCall(const NotedCall&) = delete;
  NotedCall& operator=(const NotedCall&) = delete;
  ~NotedCall() { ended_call(); }
};

}  // namespace glowplug::probe
