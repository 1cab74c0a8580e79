#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.hpp"

namespace glowplug {

// Owns one descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void reset(int number = -1);

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Both ends close on exec.
Pipe make_pipe();

// False, with errno set, if not everything could be written.
bool write_all(int fd, std::string_view bytes);
std::string read_to_end(int fd);

// True once a read would not block, false at the deadline.
bool wait_readable(int fd, Instant deadline);

std::vector<int> open_descriptors();
void close_descriptors_except(const std::vector<int>& kept);

// A file with no name that holds `content`. It closes on exec.
Fd memory_file(const char* label, std::string_view content = {});

}  // namespace glowplug
