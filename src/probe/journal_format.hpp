#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "probe/protocol.hpp"

// A journal is System V shared memory: it costs the program no descriptor and survives a crash. Any thread or fork may
// add to it while it is read.
//
//   journal = header entry*
//   entry   = size:u32 event padding     the top bit of the size is set once the event is whole
namespace glowplug::protocol {

struct JournalHeader {
  std::atomic<std::uint32_t> used;
  // Set where the preparer will not outlive the run, until it has learned from it.
  std::atomic<std::uint32_t> is_exit_held;

  static constexpr std::uint32_t capacity = journal_bytes - 64;
  static constexpr std::uint32_t is_whole = 1U << 31;
  static constexpr std::uint32_t room_for(std::uint32_t size) { return 4 + (size + 3) / 4 * 4; }

  std::atomic<std::uint32_t>& size_at(std::uint32_t offset) {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(reinterpret_cast<char*>(this + 1) + offset);
  }

  // `fill` writes `size` bytes at the address that it is given.
  void add(std::uint32_t size, const auto& fill) {
    if (used > capacity || size > capacity) return;
    const std::uint32_t offset = used.fetch_add(room_for(size));
    if (offset + room_for(size) > capacity) return;
    size_at(offset) = size;
    fill(reinterpret_cast<char*>(&size_at(offset) + 1));
    size_at(offset) = size | is_whole;
  }

  void for_each(const auto& action) {
    for (std::uint32_t offset = 0; offset < used && offset + 4 < capacity;) {
      const std::uint32_t marked = size_at(offset);
      const std::uint32_t size = marked & ~is_whole;
      if (size > capacity || offset + room_for(size) > capacity) return;
      if (marked != size) action(std::string_view(reinterpret_cast<char*>(&size_at(offset) + 1), size));
      offset += room_for(size);
    }
  }
};

// A spare tells its client that it has finished with this queued signal; the value is `finished` + exit status.
inline int notice_signal() {
  return SIGRTMAX - 1;
}
constexpr int finished = 0x67700000;

}  // namespace glowplug::protocol
