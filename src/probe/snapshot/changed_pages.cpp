#include "probe/snapshot/changed_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "probe/snapshot/rewritten_calls.hpp"

namespace glowplug::snapshot {
namespace {

constexpr std::uint64_t present = 1ULL << 63, swapped = 1ULL << 62, of_file = 1ULL << 61;

bool is_zero(Address page) {
  return *at<char>(page) == 0 && std::memcmp(at(page), at(page + 1), page_bytes - 1) == 0;
}

// The kernel counts resident pages by mapping, and a part that is protected differently is a mapping of its own.
bool is_untouched(Range part, int protection) {
  if (kernel(SYS_mprotect, part.start, part.bytes(), protection ^ PROT_EXEC) != 0) return false;
  std::uint64_t resident_bytes = 0;
  MappingReader reader(MappingReader::Detail::full);
  for (Mapping mapping; reader.next(mapping) && mapping.range.start < part.end;)
    resident_bytes += mapping.range.overlaps(part) ? mapping.resident_bytes : 0;
  kernel(SYS_mprotect, part.start, part.bytes(), protection);
  return resident_bytes == 0 && reader.error() == 0;
}

}  // namespace

ChangedPages::ChangedPages(Arena& scratch)
    : pagemap_(kernel(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC)),
      buffer_(scratch.take<std::uint64_t>(1 << 17)) {}

void ChangedPages::begin(const Mapping& mapping, const Backing& backing) {
  mapping_ = &mapping;
  backing_ = backing;
  buffered_ = {};
  left_ = {mapping.range.start, backing.readable_end};
  next_skip_ = left_.start;
  if (file_ >= 0) kernel(SYS_close, file_);
  file_ = -1;

  // The kernel's counts spare a search through libraries' code and through reservations of terabytes.
  unfound_bytes_ = asks_kernel() ? mapping.private_bytes : left_.bytes();
  if (!asks_kernel() && backing.kind == Backing::zeros) unfound_bytes_ = mapping.resident_bytes;
  if (backing.kind == Backing::same_file && mapping.resident_bytes == 0) unfound_bytes_ = 0;
  if (asks_kernel() && mapping.may_have_guards) unfound_bytes_ = left_.bytes();
  if ((mapping.marks & mark::wipe_on_fork) != 0) unfound_bytes_ = 0;
  if ((mapping.marks & mark::shared) != 0 && backing.kind == Backing::same_file) unfound_bytes_ = 0;
  if (unfound_bytes_ == 0) return;

  if ((mapping.protection & PROT_READ) == 0) kernel(SYS_mprotect, left_.start, left_.bytes(), PROT_READ);
  const bool needs_file = !asks_kernel() || (mapping.protection & PROT_EXEC) != 0;
  if (needs_file && backing.path != nullptr) file_ = kernel(SYS_openat, AT_FDCWD, backing.path, O_RDONLY | O_CLOEXEC);
}

Address ChangedPages::next() {
  while (left_.start < left_.end && unfound_bytes_ != 0) {
    if (left_.start == next_skip_) skip_untouched();
    const Address page = left_.start;
    left_.start += page_bytes;
    if (is_at_guard_ = is_guard(page); is_at_guard_) return page;
    if (!is_changed(page) || was_only_rewritten(page)) continue;
    unfound_bytes_ -= page_bytes;
    return page;
  }
  return 0;
}

// For a vast reservation with a few pages in use. It leaves at least one page.
void ChangedPages::skip_untouched() {
  const std::uint64_t quickly_searched = pagemap_ >= 0 ? std::uint64_t{16} << 30 : 64 << 20;
  if (backing_.kind != Backing::zeros || mapping_->range.bytes() < mapping_->resident_bytes + 4 * quickly_searched)
    return;
  for (std::uint64_t stride = quickly_searched; stride >= quickly_searched;) {
    const Range part{left_.start, left_.start + stride};
    const bool is_skipped = part.end < left_.end && is_untouched(part, mapping_->protection | PROT_READ);
    if (is_skipped) left_.start = part.end;
    stride = is_skipped ? stride * 2 : stride / 2;
  }
  next_skip_ = left_.start + quickly_searched;
}

bool ChangedPages::is_changed(Address page) {
  switch (backing_.kind) {
    case Backing::zeros:
      return (pagemap_ < 0 || is_private(page)) && !is_zero(page);
    case Backing::same_file:
      return pagemap_ >= 0 ? is_private(page) : differs_from_file(page);
    case Backing::similar_file:
      return differs_from_file(page);
    case Backing::nameless:
      break;
  }
  return !is_zero(page);
}

bool ChangedPages::was_only_rewritten(Address page) {
  if ((mapping_->protection & PROT_EXEC) == 0) return false;
  const Restored restored = restore_calls(page, *mapping_, backing_.readable_end, file_);
  has_rewritten_calls_ |= restored == Restored::not_all;
  return restored == Restored::all && !is_changed(page);
}

std::uint64_t ChangedPages::pagemap_entry(Address page) {
  if (!buffered_.holds(page)) {
    const std::size_t count = std::min<std::size_t>(buffer_.size(), (left_.end - page) / page_bytes);
    const Address into = address_of(buffer_.data());
    buffered_ = {page, page + count * page_bytes};
    if (!transfer(SYS_pread64, pagemap_, {into, into + count * sizeof present}, page / page_bytes * sizeof present)) {
      std::fill_n(buffer_.begin(), count, present);
      unfound_bytes_ = mapping_->range.bytes();
    }
  }
  return buffer_[(page - buffered_.start) / page_bytes];
}

// Writing to a private mapping of a file swaps the file's page for an anonymous one.
bool ChangedPages::is_private(Address page) {
  const std::uint64_t entry = pagemap_entry(page);
  return (entry & (present | swapped)) != 0 && (entry & of_file) == 0;
}

// glibc 2.42 and later make them with madvise, so they have no mapping of their own. They pass for swapped pages.
bool ChangedPages::is_guard(Address page) {
  return asks_kernel() && (pagemap_entry(page) & swapped) != 0 && !is_readable(at(page));
}

bool ChangedPages::differs_from_file(Address page) {
  char* const contents = reinterpret_cast<char*>(buffer_.data());
  if (!buffered_.holds(page)) {
    const long got = kernel(SYS_pread64, file_, contents, std::min(buffer_.size_bytes(), left_.end - page),
                            mapping_->offset + page - mapping_->range.start);
    if (got <= 0) return true;
    std::memset(contents + got, 0, page_up(got) - got);
    buffered_ = {page, page + page_up(got)};
  }
  return std::memcmp(at(page), contents + (page - buffered_.start), page_bytes) != 0;
}

}  // namespace glowplug::snapshot
