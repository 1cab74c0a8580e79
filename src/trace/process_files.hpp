#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "base/fd.hpp"

// Small reads of /proc. A process may end at any moment, so a failure gives nothing and is no error.
namespace glowplug::trace {

Fd open_to_read(const std::string& path);
std::string read_start(const Fd& file);
std::string read_start(const std::string& path);

// With the program's folder left out, and cut to a line's length.
std::string command_of(int pid);
std::vector<int> numbers_in_folder(const std::string& path);

// Another process's memory, read while it runs.
class ProcessMemory {
 public:
  explicit ProcessMemory(int pid) : pid_(pid) {}

  // Shorter than asked where the mapping ends.
  std::string bytes_at(std::uint64_t address, std::size_t count);
  std::string text_at(std::uint64_t address);

 private:
  int pid_;
  Fd file_;
};

// Zero if the bytes are too few.
template <typename T = std::uint64_t>
T number_in(std::string_view bytes, std::size_t offset = 0) {
  T value{};
  if (offset + sizeof(T) <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// Keeps a costly kind of question to a share of the run's time.
class Ration {
 public:
  explicit Ration(double share) : share_(share) {}

  // False, without asking, while the share is used up.
  template <typename Question>
  bool spend_on(Question question) {
    const Instant start = now();
    if (spent_ > Seconds(0.05) + share_ * (start - since_)) return false;
    question();
    spent_ += now() - start;
    return true;
  }

 private:
  double share_;
  Instant since_ = now();
  Seconds spent_{};
};

}  // namespace glowplug::trace
