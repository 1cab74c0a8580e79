#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "probe/trace/python_layout.hpp"

// What /proc cannot tell of a thread. Each thread overwrites its own notes in the log, and the tracer reads them when
// it looks at that thread, so they cost no room however long the program runs.
namespace glowplug::probe {

using NoteText = std::array<char, 512>;

// The subject is a path, but for connect ("ADDRESS PORT"), lookup (a host) and child (its id).
enum class Attempt : std::uint8_t { lock, lock_file, connect, lookup, file, child };

// The last attempt that came to nothing. A sleep after it is a pause in polling.
struct Setback {
  std::atomic<std::uint64_t> time_ns;  // 0 if there is none
  std::uint32_t repeats;
  Attempt attempt;
  NoteText subject;
};

struct ThreadNotes {
  std::atomic<std::int32_t> thread;
  PythonLayout python;
  std::atomic<std::uint64_t> python_state;  // the address of its PyThreadState; 0 if it runs no Python
  Setback refusal;                          // a program that sleeps after one of these will try again
  Setback miss;                             // these are everyday events, and mean something only when they repeat
  // Only with Log::wants_calls: the number and first arguments of the system call that it is in.
  std::atomic<std::uint32_t> calls;  // odd while it is in one
  std::array<std::uint64_t, 5> call;
  std::int32_t socket;  // the last that it connected, if to the internet
  NoteText peer;
  std::atomic<bool> is_looking_up;
  NoteText host;       // of the last lookup
  NoteText addresses;  // its answer, each between spaces
  // The last port that it opened, and the innermost Python frame and instruction then.
  std::uint16_t listening_port;
  std::uint64_t listening_frame;
  std::uint32_t listening_instruction;
  std::atomic<std::uint64_t> entries_listed;  // in all, of large folders
  NoteText folder;                            // the last of them
};

// A thread's notes are in one of the places that follow its id, modulo the table's size.
constexpr std::size_t note_places_tried = 8;

}  // namespace glowplug::probe
