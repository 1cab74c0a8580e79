// Addresses, and storage that leaves malloc's heap alone.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>

#include "probe/snapshot/format.hpp"

namespace glowplug::snapshot {

using Address = std::uint64_t;

constexpr Address page_down(Address address) {
  return address & ~(page_bytes - 1);
}

constexpr Address page_up(Address address) {
  return page_down(address + page_bytes - 1);
}

template <typename T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

inline Address address_of(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}

struct Range {
  Address start = 0;
  Address end = 0;

  [[nodiscard]] std::uint64_t bytes() const { return end - start; }
  [[nodiscard]] bool holds(Address address) const { return start <= address && address < end; }
  [[nodiscard]] bool overlaps(Range other) const { return start < other.end && other.start < end; }
};

inline Range range_of(const Region& region) {
  return {region.start, region.end};
}

// Goes past whatever stands in for mmap, read and the like. The probe's stand-in for `syscall` lets the probe's own
// calls through. Returns -1 and sets errno on failure.
template <typename... Arguments>
long kernel(long number, Arguments... arguments) {
  return ::syscall(number, (long)arguments...);
}

inline Address current_break() {
  return kernel(SYS_brk, 0);
}

// Where we would get a signal, a system call gets EFAULT. This one reads a word before it finds its first argument
// wrong.
inline bool is_readable(const void* pointer) {
  const Address page = page_down(address_of(pointer));
  return page != 0 && kernel(SYS_rt_sigprocmask, -1, page, nullptr, sizeof(std::uint64_t)) != 0 && errno == EINVAL;
}

// Repeats SYS_pread64 or SYS_pwrite64 until all is moved.
inline bool transfer(long call, int file, Range memory, std::uint64_t offset) {
  while (memory.start < memory.end) {
    const long moved = kernel(call, file, memory.start, memory.bytes(), offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved == 0) errno = EIO;
    if (moved <= 0) return false;
    memory.start += moved;
    offset += moved;
  }
  return true;
}

// Finds damage; it is no defence against forgery.
inline std::uint64_t checksum_of(Range memory) {
  std::uint64_t sum = memory.bytes();
  for (Address place = memory.start; place + sizeof sum <= memory.end; place += sizeof sum) {
    std::uint64_t word;
    std::memcpy(&word, at(place), sizeof word);
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    sum ^= sum >> 32;
  }
  return sum;
}

// A list in borrowed memory. What does not fit is dropped, and `has_overflowed` says so afterwards.
template <typename T>
struct List {
  std::span<T> room;
  std::size_t count = 0;
  bool has_overflowed = false;

  void add(const T& item) {
    if (count < room.size())
      room[count++] = item;
    else
      has_overflowed = true;
  }
  [[nodiscard]] std::span<T> items() const { return room.first(count); }
};

// Hands out the parts of a range that its owner has made large enough.
struct Arena {
  Range left;

  template <typename T>
  std::span<T> take(std::size_t count) {
    const Address start = (left.start + alignof(T) - 1) & ~(alignof(T) - 1);
    left.start = start + count * sizeof(T);
    return {at<T>(start), count};
  }
};

}  // namespace glowplug::snapshot
