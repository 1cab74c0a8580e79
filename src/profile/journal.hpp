#pragma once

#include "base/message.hpp"

namespace glowplug {

// The shared memory in which a run writes down what it does. It may hold the values of variables, so it is never
// on a disk. It lasts for as long as any process has it attached.
class Journal {
 public:
  static Journal create();
  static Journal attach(int id);
  Journal(Journal&& other) noexcept : id_(other.id_), memory_(std::exchange(other.memory_, nullptr)) {}
  Journal& operator=(Journal&&) = delete;
  ~Journal();

  [[nodiscard]] int id() const { return id_; }
  // Only before the program starts.
  void write(const Message& entries);
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Message read() const;

 private:
  Journal(int id, void* memory) : id_(id), memory_(memory) {}

  int id_;
  void* memory_;
};

}  // namespace glowplug
