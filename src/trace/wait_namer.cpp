#include "trace/wait_namer.hpp"

#include <fmt/format.h>

#include "base/files.hpp"
#include "trace/sockets.hpp"

namespace glowplug::trace {
namespace {

std::string file_open_as(int pid, int number) {
  return link_target(fmt::format("/proc/{}/fd/{}", pid, number));
}

std::vector<int> descriptors_in_queue(int pid, int queue) {
  std::vector<int> numbers;
  for (const std::string& line : split(read_start(fmt::format("/proc/{}/fdinfo/{}", pid, queue)), '\n')) {
    const Strings fields = words(line);
    if (fields.size() > 2 && fields[0] == "tfd:") numbers.push_back(parse_integer(fields[1]).value_or(-1));
  }
  return numbers;
}

bool has_one_thread(int pid) {
  const std::string status = read_start(fmt::format("/proc/{}/stat", pid));
  const Strings fields = words(status.substr(status.rfind(')') + 1));
  constexpr std::size_t threads_field = 17;
  return fields.size() > threads_field && fields[threads_field] == "1";
}

// Native code that opens a port and then sleeps, before it returns to Python, waits for others to join it.
bool is_in_call_that_listens(const probe::ThreadNotes& notes, ProcessMemory& memory) {
  if (notes.listening_frame == 0) return false;
  const auto pointer_at = [&](std::uint64_t address) { return number_in(memory.bytes_at(address, 8)); };
  const std::uint64_t frame = notes.python.innermost_frame(notes.python_state, pointer_at);
  return frame == notes.listening_frame &&
         static_cast<std::uint32_t>(pointer_at(frame + notes.python.instruction())) == notes.listening_instruction;
}

}  // namespace

WaitNamer::Naming WaitNamer::name(const IdleThread& thread, ProcessMemory& memory) {
  const BlockingCall call = blocking_call(
      thread.system_call, [&](std::uint64_t address, std::size_t count) { return memory.bytes_at(address, count); });
  const Wait wait = of_call(thread, call, memory);
  if (thread.notes == nullptr) return {wait};
  const probe::ThreadNotes& notes = *thread.notes;
  if (notes.is_looking_up)
    return {ends_.of_lookup(text_of(notes.host), wait.on == Awaited::lookup ? wait.subject : "")};
  if (wait.on != Awaited::lock && is_in_call_that_listens(notes, memory)) return {listening_at(notes.listening_port)};
  const bool is_pause = wait.on == Awaited::timer || (call.has_timeout && call.kind == BlockingCall::Kind::futex);
  if (is_pause && notes.refusal.time_ns > thread.awake_ns) return {polling_for(thread.pid, notes.refusal, notes)};
  if (wait.on == Awaited::timer && notes.miss.time_ns > thread.awake_ns) {
    return {wait, polling_for(thread.pid, notes.miss, notes), notes.miss.time_ns};
  }
  return {wait};
}

Wait WaitNamer::polling_for(int pid, const probe::Setback& setback, const probe::ThreadNotes& notes) {
  const std::string subject = text_of(setback.subject);
  Wait wait;
  switch (setback.attempt) {
    case probe::Attempt::lock:
      wait = ends_.of_lock(pid, subject);
      break;
    case probe::Attempt::lock_file:
      wait = {Awaited::lock, "lock file " + subject + " to go"};
      break;
    case probe::Attempt::connect:
      wait = of_peer(subject, notes);
      wait.name += ", tried again and again";
      break;
    case probe::Attempt::lookup:
      wait = ends_.of_lookup(subject, "it fails, and is tried again");
      break;
    case probe::Attempt::file:
      wait = {Awaited::file, "file " + subject + " to appear"};
      break;
    case probe::Attempt::child:
      wait = ends_.of_child(pid, parse_integer(subject).value_or(-1));
      break;
  }
  wait.is_polling = true;
  return wait;
}

Wait WaitNamer::of_peer(const std::string& address_and_port, const probe::ThreadNotes& notes) {
  const std::size_t space = address_and_port.find(' ');
  return ends_.of_connection("TCP", plain_address(address_and_port.substr(0, space)),
                             parse_integer(address_and_port.substr(space + 1)).value_or(0), &notes);
}

Wait WaitNamer::of_call(const IdleThread& thread, const BlockingCall& call, ProcessMemory& memory) {
  Wait timer{Awaited::timer, "a timer"};
  switch (call.kind) {
    case BlockingCall::Kind::timer:
      return timer;
    case BlockingCall::Kind::futex:
      if (!has_one_thread(thread.pid))
        return {Awaited::thread, call.is_shared ? "another thread or process" : "another thread"};
      return call.has_timeout && !call.is_shared ? timer : Wait{Awaited::thread, "a semaphore or lock in memory"};
    case BlockingCall::Kind::descriptors:
      return of_descriptors(thread, call.numbers);
    case BlockingCall::Kind::event_queue: {
      // An event loop always watches a descriptor by which it can be woken.
      Wait wait = of_descriptors(thread, descriptors_in_queue(thread.pid, call.numbers.front()));
      if (wait.on > Awaited::pipe) return wait;
      return call.has_timeout && has_one_thread(thread.pid) ? timer : Wait{Awaited::pipe, "an event loop"};
    }
    case BlockingCall::Kind::child:
      return ends_.of_child(thread.pid, call.numbers.front());
    case BlockingCall::Kind::lock:
      return ends_.of_lock(thread.pid, file_open_as(thread.pid, call.numbers.front()));
    case BlockingCall::Kind::named_pipe:
      if (!contains(thread.kernel_function, "fifo") && !contains(thread.kernel_function, "partner")) return {};
      return {Awaited::pipe, "the pipe " + memory.text_at(call.path)};
    case BlockingCall::Kind::signal:
      return {Awaited::pipe, "a signal"};
    default:
      return {};
  }
}

Wait WaitNamer::of_descriptors(const IdleThread& thread, const std::vector<int>& numbers) {
  Wait best{Awaited::thread, "an event"};
  for (const int number : numbers) {
    const std::string file = file_open_as(thread.pid, number);
    Wait wait = ends_.of_descriptor(thread.pid, file, thread.notes);
    // The tables are not read for a short wait, and gVisor's may be empty.
    if (wait.on <= Awaited::pipe && file.starts_with("socket:")) {
      const bool is_last_connected = thread.notes != nullptr && thread.notes->socket == number;
      const bool trusts_tables = wait.on == Awaited::pipe && (!is_last_connected || thread.notes->calls == 0);
      if (!trusts_tables)
        wait =
            is_last_connected ? of_peer(text_of(thread.notes->peer), *thread.notes) : Wait{Awaited::pipe, "a socket"};
    }
    if (wait.on > best.on) best = std::move(wait);
  }
  return best;
}

}  // namespace glowplug::trace
