#include "probe/trace/note_writer.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "probe/trace/hooking.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/python_api.hpp"
#include "probe/trace/user_line.hpp"
#include "probe/trace/wait_observer.hpp"

namespace glowplug::probe {
namespace {

GLOWPLUG_PER_THREAD ThreadNotes* claimed = nullptr;

ThreadNotes* claim_notes(Log& log) {
  const KeepErrno kept;
  const auto id = static_cast<std::int32_t>(::syscall(SYS_gettid));
  ThreadNotes* first = nullptr;
  for (std::size_t tries = 0; tries < note_places_tried; ++tries) {
    ThreadNotes& notes = log.threads[(id + tries) % log.threads.size()];
    std::int32_t owner = notes.thread;
    // What an earlier program or thread wrote under this id must go.
    if (first != nullptr) {
      if (owner == id) notes.thread = 0;
      continue;
    }
    const bool is_free = owner <= 0 || owner == id || (::kill(owner, 0) != 0 && errno == ESRCH);
    if (!is_free || !notes.thread.compare_exchange_strong(owner, id)) continue;
    notes.python_state = notes.refusal.time_ns = notes.miss.time_ns = notes.listening_frame = 0;
    notes.is_looking_up = false;
    notes.calls = 0;
    notes.socket = -1;
    notes.addresses[0] = '\0';
    first = &notes;
  }
  return first;
}

void note_setback(Setback& setback, Attempt attempt, std::string_view subject) {
  if (setback.attempt == attempt && subject == setback.subject.data()) {
    ++setback.repeats;
  } else {
    setback.time_ns = setback.repeats = 0;
    setback.attempt = attempt;
    write_note(setback.subject, subject);
  }
  setback.time_ns.store(monotonic_ns(), std::memory_order_release);
}

}  // namespace

ThreadNotes* own_notes() {
  if (claimed == nullptr && shared_log() != nullptr) claimed = claim_notes(*shared_log());
  return claimed;
}

void forget_own_notes() {
  claimed = nullptr;
}

void note_python_thread(bool is_running) {
  ThreadNotes* notes = own_notes();
  if (notes == nullptr || python::api.layout.code_type == 0) return;
  notes->python = python::api.layout;
  notes->python_state = is_running ? reinterpret_cast<std::uint64_t>(python::api.PyGILState_GetThisThreadState()) : 0;
}

void write_note(NoteText& note, std::string_view text) {
  note[text.copy(note.data(), note.size() - 1)] = '\0';
}

void was_refused(Attempt attempt, std::string_view subject) {
  if (ThreadNotes* notes = own_notes()) note_setback(notes->refusal, attempt, subject);
}

void has_missed(Attempt attempt, std::string_view subject) {
  if (ThreadNotes* notes = own_notes()) note_setback(notes->miss, attempt, subject);
}

void was_blocked(Attempt /*attempt*/, std::string_view /*subject*/, std::uint64_t /*since_ns*/) {}

void got_through() {
  if (claimed != nullptr) claimed->refusal.time_ns = 0;
}

void lookup_began(std::string_view host) {
  ThreadNotes* notes = own_notes();
  if (notes == nullptr) return;
  notes->addresses[0] = '\0';
  write_note(notes->host, host);
  notes->is_looking_up = true;
}

void lookup_ended(std::string_view addresses) {
  ThreadNotes* notes = own_notes();
  if (notes == nullptr) return;
  write_note(notes->addresses, addresses);
  notes->is_looking_up = false;
}

void began_call(const std::array<std::uint64_t, 5>& call) {
  if (claimed == nullptr || !shared_log()->wants_calls) return;
  claimed->call = call;
  claimed->calls.store((claimed->calls + 1) | 1, std::memory_order_release);
}

void ended_call() {
  if (claimed != nullptr && claimed->calls.load(std::memory_order_relaxed) % 2 == 1) ++claimed->calls;
}

void began_connecting(int socket, std::string_view peer) {
  if (ThreadNotes* notes = own_notes()) {
    notes->socket = socket;
    write_note(notes->peer, peer);
  }
}

void began_listening(std::uint16_t port) {
  ThreadNotes* notes = own_notes();
  if (notes == nullptr || notes->python_state == 0) return;
  const void* frame = innermost_python_frame();
  notes->listening_port = port;
  notes->listening_frame = reinterpret_cast<std::uint64_t>(frame);
  if (frame != nullptr) notes->listening_instruction = field<std::uint32_t>(frame, notes->python.instruction());
}

}  // namespace glowplug::probe
