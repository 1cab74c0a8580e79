// What the kernel gives a process at its start, at the top of its stack: arguments, environment, auxiliary vector.
// A resumed process runs on the saved stack, and keeps the kernel's only for these.
#pragma once

#include <elf.h>

#include "probe/snapshot/memory.hpp"
#include "probe/snapshot/snapshot.hpp"

namespace glowplug::snapshot {

// In the new process, before its memory is given up.
struct NewStart {
  Start start;
  Elf64_auxv_t* auxiliary;
  std::int64_t moved_by;  // how far away the copy of the kernel's stack is, if that cannot stay

  // `stack` is the part of it that is in use.
  static std::size_t bytes_to_carry(const Start& start, Range stack, bool must_move);
  static NewStart carry(const Start& start, Range stack, bool must_move, Arena& arena);

  void set_vdso(Address address) const;

  // Whether the kernel can be told that the arguments have moved. Linux can since 3.18, if built for checkpoints.
  static bool can_move();
  // Points /proc/self/cmdline and environ at the copy.
  [[nodiscard]] bool announce_move() const;
};

// In the saved process.
class StartState {
 public:
  void capture();
  void restore(const NewStart& fresh) const;

 private:
  Elf64_auxv_t* auxiliary_ = nullptr;
};

}  // namespace glowplug::snapshot
