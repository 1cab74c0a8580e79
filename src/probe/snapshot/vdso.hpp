// The vDSO is the kernel's library for clocks. It lies elsewhere in each process and differs between kernels, yet libc
// and other libraries keep the addresses of its functions. So a copy of the saved one goes where it was, and each of
// its functions becomes a jump to this kernel's, or a system call.
#pragma once

#include "probe/snapshot/mappings.hpp"

namespace glowplug::snapshot {

// This kernel's vDSO and the pages of data beside it, which it finds by their distance.
class Vdso {
 public:
  void add(const Mapping& mapping);

  [[nodiscard]] Range code() const { return code_; }  // empty if there is no vDSO
  [[nodiscard]] Range whole() const { return count_ == 0 ? Range{} : Range{parts_[0].start, parts_[count_ - 1].end}; }

  // For when the saved process lay there. Nothing moves until `move`, after which this process's libc has no clocks.
  void plan_move(Address destination) { distance_ = destination - whole().start; }
  [[nodiscard]] Address final_address() const { return code_.start + distance_; }
  [[nodiscard]] bool move();
  void move_back();

  // `copy` is a saved vDSO. It is writable, and may be moved afterwards.
  [[nodiscard]] bool redirect(Range copy) const;

 private:
  Range code_;
  Range parts_[8];
  std::size_t count_ = 0;
  std::size_t moved_count_ = 0;
  std::int64_t distance_ = 0;
};

}  // namespace glowplug::snapshot
