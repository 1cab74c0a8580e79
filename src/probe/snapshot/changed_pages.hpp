// Which pages of a mapping hold something that mapping it afresh would not give.
#pragma once

#include "probe/snapshot/mappings.hpp"

namespace glowplug::snapshot {

// What lies behind a mapping.
struct Backing {
  enum Kind {
    zeros,
    same_file,     // the path leads to the very file that is mapped
    similar_file,  // it leads to a file with another inode number, as on some overlays
    nameless,      // a memfd or a deleted file
  } kind = zeros;
  const char* path = nullptr;
  Address readable_end = 0;  // pages past a file's end fault
};

class ChangedPages {
 public:
  explicit ChangedPages(Arena& scratch);

  // Makes the mapping readable if it has to be read.
  void begin(const Mapping& mapping, const Backing& backing);
  // In order of address; 0 after the last.
  Address next();
  // Whether the last of those is a guard page, which cannot be read.
  [[nodiscard]] bool is_at_guard() const { return is_at_guard_; }
  // Whether one held a system call that was rewritten for this process, and could not be put back.
  [[nodiscard]] bool has_rewritten_calls() const { return has_rewritten_calls_; }

 private:
  [[nodiscard]] bool asks_kernel() const { return pagemap_ >= 0 && backing_.kind <= Backing::same_file; }
  void skip_untouched();
  std::uint64_t pagemap_entry(Address page);
  bool is_private(Address page);
  bool is_guard(Address page);
  bool differs_from_file(Address page);
  bool is_changed(Address page);
  bool was_only_rewritten(Address page);

  int pagemap_;
  std::span<std::uint64_t> buffer_;
  Range buffered_;  // the pages that the buffer is about
  const Mapping* mapping_ = nullptr;
  Backing backing_;
  int file_ = -1;
  Range left_;
  Address next_skip_ = 0;
  std::uint64_t unfound_bytes_ = 0;
  bool has_rewritten_calls_ = false;
  bool is_at_guard_ = false;
};

}  // namespace glowplug::snapshot
