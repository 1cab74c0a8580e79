#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>

// What glowplug and this library agree on. Both come from one build, so none of it is versioned.
namespace glowplug::protocol {

// "ROLE LIBRARY_FD NUMBER PID". The library removes it, and itself from LD_PRELOAD, before the program can look.
constexpr const char* probe_variable = "GLOWPLUG_PROBE";
// Under a wrapper script: glowplug's path, the level and the report file, a line each.
constexpr const char* return_variable = "GLOWPLUG_PROBE_RETURN";
// glowplug's argv[0] when it comes back; then the level, the report file, Python's path and its arguments.
constexpr const char* unwrapped_title = "glowplug: unwrapped";

enum class Role : char {
  observe = 'o',  // NUMBER is the journal
  serve = 's',    // a template or a bytecode compiler; NUMBER is the socket to the keeper
  unwrap = 'u',   // when PID becomes Python, come back to glowplug with that command line
};

// glowplug's descriptors sit at or above this number, out of the way of the program's.
constexpr int first_private_fd = 200;
constexpr std::size_t most_passed_fds = 250;

// A journal is System V shared memory: it costs the program no descriptor and survives a crash. After this header
// come "key=value\0" entries. A writer that is killed leaves zeros, which read as empty entries.
struct JournalHeader {
  std::atomic<std::uint32_t> used;
};
constexpr std::size_t journal_bytes = 8 << 20;

// A program tells its client that it has finished with this queued signal; the value is `finished` + exit status.
inline int notice_signal() {
  return SIGRTMAX - 1;
}
constexpr int finished = 0x67700000;

}  // namespace glowplug::protocol
