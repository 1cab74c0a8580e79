#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug::trace {

// What the system call of a sleeping thread asks for.
struct BlockingCall {
  enum class Kind { unknown, timer, futex, descriptors, event_queue, child, lock, named_pipe, signal };
  Kind kind = Kind::unknown;
  std::vector<int> numbers;  // its descriptors, or its child as waitpid() takes it
  std::uint64_t path = 0;    // the address of a named pipe's path
  bool has_timeout = false;
  bool is_shared = false;  // a futex between processes
};

using ReadMemory = std::function<std::string(std::uint64_t address, std::size_t count)>;

// From the file `syscall`.
BlockingCall blocking_call(std::string_view system_call, const ReadMemory& bytes_at);

}  // namespace glowplug::trace
