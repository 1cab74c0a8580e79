// What the kernel says is mapped into this process.
#pragma once

#include <climits>
#include <string_view>

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

struct Mapping {
  Range range;
  std::uint64_t offset = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::string_view name;  // ends in NUL; a newline in a path reads \012
  std::uint8_t protection = 0;
  std::uint16_t marks = 0;  // all but `shared` only with Detail::full, like the rest
  bool is_device = false;
  bool may_have_guards = false;      // only the newest kernels say so
  std::uint64_t resident_bytes = 0;  // swapped pages count in both
  std::uint64_t private_bytes = 0;

  [[nodiscard]] bool is_vdso() const;
  // The vDSO, its data, and the like.
  [[nodiscard]] bool is_kernels() const;
};

class MappingReader {
 public:
  enum class Detail { brief, full };

  explicit MappingReader(Detail detail);
  ~MappingReader();
  MappingReader(const MappingReader&) = delete;
  MappingReader& operator=(const MappingReader&) = delete;

  // In order of address. The name is good until the next call.
  bool next(Mapping& mapping);
  [[nodiscard]] int error() const { return error_; }

 private:
  char* peek_line();

  int file_;
  int error_ = 0;
  char* line_ = nullptr;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  char text_[2 * PATH_MAX];
  char name_[2 * PATH_MAX];
};

}  // namespace glowplug::snapshot
