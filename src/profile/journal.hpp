#pragma once

#include <utility>

#include "probe/journal_format.hpp"
#include "protocol/protocol.hpp"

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
  void write(const protocol::Event& event);
  // While it is held, the run waits for a moment as it exits.
  void hold_exit(bool is_held);
  [[nodiscard]] bool is_attached_elsewhere() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Events read() const;

 private:
  Journal(int id, void* memory) : id_(id), memory_(memory) {}

  [[nodiscard]] protocol::JournalHeader& header() const;

  int id_;
  void* memory_;
};

}  // namespace glowplug
