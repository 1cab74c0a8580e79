#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "probe/trace/thread_notes.hpp"

// The log is one block of memory that `glowplug trace` shares with every process that it observes. Writers claim a
// record or some text with an atomic addition, and take no lock. A record is written when its step begins and
// completed in place, so the log also says what a hung or killed program was doing.
namespace glowplug::probe {

constexpr const char* log_variable = "GLOWPLUG_TRACE_LOG";  // "TOKEN:PATH"
constexpr std::uint32_t log_version = 2;

enum class Event : std::uint8_t {
  // Steps, which last.
  import,    // name: the module; detail: its file; status: 1 if it failed
  bytecode,  // name: the source file
  library,   // name: as given to dlopen
  lock,      // name: the lock file
  compiler,  // name: the compiler or its function; detail: its build folder, if it has one
  // For these the name is the function, the detail is the library that owns the code, and the status is its result.
  driver_init,
  context,
  kernel_load,
  jit,
  library_setup,
  driver,
  runtime,
  gpu_wait,
  // Marks, which do not.
  forked,         // status: the parent
  exec,           // name: the program; status: the parent, or -1 if the exec failed
  probe_started,  // name: the program; status: the parent
  main_began,
  python_began,  // name: its version; detail: sys.executable; status: 1 if its objects cannot be read
  python_ready,  // `site` has been imported
  exit_began,
  called,          // name: one of those below
  listed,          // name: a large folder; status: its entries
  library_loaded,  // name: its path
};

// Calls whose mere occurrence decides a cure.
constexpr const char* loading_a_checkpoint = "load_state_dict";
constexpr const char* saving_numba_code = "save_overload";
constexpr const char* extension_compiler = "torch extension";

constexpr bool is_mark(Event event) {
  return event >= Event::forked;
}

// Marks that say nothing of their process's life.
constexpr bool is_remark(Event event) {
  return event >= Event::called;
}

constexpr bool is_gpu_call(Event event) {
  return event >= Event::driver_init && event <= Event::gpu_wait;
}

using TextId = std::uint32_t;  // an offset into Log::text, where 0 is ""

struct Record {
  std::atomic<std::uint64_t> start_ns;  // written last; 0 while the record is unused
  std::atomic<std::uint64_t> end_ns;    // 0 while the step goes on
  std::int32_t pid;
  std::int32_t thread;
  TextId name;
  TextId detail;
  // The user's line. Native programs have line 0, and "PROGRAM\nADDRESS ADDRESS..." as the file.
  TextId file;
  std::int32_t line;
  std::int32_t status;
  Event event;
  bool line_is_borrowed;  // this thread runs no Python, so the line is the last one seen on another
};

// Pages that nobody touches cost nothing.
struct Log {
  std::uint32_t version;
  std::uint64_t token;  // tells this log from whatever a stale path may lead to
  bool wants_calls;     // /proc does not tell the system calls
  std::atomic<std::uint32_t> records_used;
  std::atomic<std::uint32_t> text_used;
  std::array<std::atomic<TextId>, 1 << 16> text_by_hash;
  std::array<ThreadNotes, 2048> threads;
  std::array<Record, 1 << 19> records;
  std::array<char, 1 << 24> text;
};

inline std::uint64_t monotonic_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

}  // namespace glowplug::probe
