#include "probe/snapshot/anonymous_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdarg>

#include "probe/snapshot/mappings.hpp"

namespace glowplug::snapshot {
namespace {

Tables resumed_tables;
// A flag for each page of the snapshot that is known to be mapped no more. To find that out takes long.
std::atomic<bool>* is_replaced = nullptr;

Range common_part(Range one, Range other) {
  return {std::max(one.start, other.start), std::min(one.end, other.end)};
}

template <typename Action>
void for_each_flag(Range range, const Action& action) {
  const auto regions = resumed_tables.regions();
  auto region = std::ranges::upper_bound(regions, range.start, {}, &Region::end);
  for (; region != regions.end() && region->start < range.end; ++region) {
    if (region->source != Source::snapshot || (region->marks & mark::anonymous) == 0) continue;
    const Range part = common_part(range, range_of(*region));
    for (Address page = part.start; page < part.end; page += page_bytes)
      action((region->offset + page - region->start) / page_bytes);
  }
}

bool may_be_from_snapshot(Range range) {
  bool may = false;
  for_each_flag(range, [&](std::size_t page) { may = may || is_replaced == nullptr || !is_replaced[page]; });
  return may;
}

// The program may have protected these pages since, or mapped something else there. Only the kernel knows.
// `replace` is given each part that is still the snapshot's, and its protection.
template <typename Replace>
bool replace_pages(Range range, const Replace& replace) {
  if (resumed_tables.header == nullptr || !may_be_from_snapshot(range)) return true;
  Mapping snapshot;
  for (MappingReader reader(MappingReader::Detail::brief); !snapshot.range.holds(address_of(resumed_tables.header));) {
    if (!reader.next(snapshot)) return false;
  }
  MappingReader reader(MappingReader::Detail::brief);
  for (Mapping mapping; reader.next(mapping) && mapping.range.start < range.end;) {
    const bool is_snapshots = mapping.inode == snapshot.inode && mapping.device == snapshot.device;
    if (is_snapshots && mapping.range.overlaps(range) &&
        !replace(common_part(range, mapping.range), mapping.protection))
      return false;
  }
  if (reader.error() != 0) return false;
  if (is_replaced != nullptr) for_each_flag(range, [](std::size_t page) { is_replaced[page] = true; });
  return true;
}

bool put_zeros(Range part, int protection) {
  return kernel(SYS_mmap, part.start, part.bytes(), protection, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != -1;
}

// mremap wants one mapping, so the whole range is copied, also its parts that were anonymous all along.
bool put_copy(Range whole, int protection) {
  const std::uint64_t bytes = whole.bytes();
  const long copy = kernel(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == -1) return false;
  if (kernel(SYS_mprotect, whole.start, bytes, protection | PROT_READ) == 0) {
    std::memcpy(at(copy), at(whole.start), bytes);
    if (kernel(SYS_mprotect, copy, bytes, protection) == 0 &&
        kernel(SYS_mremap, copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, whole.start) != -1)
      return true;
  }
  kernel(SYS_munmap, copy, bytes);
  return false;
}

Range pages_of(const void* start, std::size_t bytes) {
  return {address_of(start), page_up(address_of(start) + bytes)};
}

}  // namespace

void keep_anonymous_behaviour(Tables tables) {
  const long flags = kernel(SYS_mmap, 0, tables.header->memory_bytes / page_bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  resumed_tables = tables;
  is_replaced = flags != -1 ? at<std::atomic<bool>>(flags) : nullptr;
}

extern "C" __attribute__((visibility("default"))) int madvise(void* start, std::size_t bytes, int advice) noexcept {
  if (kernel(SYS_madvise, start, bytes, advice) != 0) return -1;
  if (advice != MADV_DONTNEED || replace_pages(pages_of(start, bytes), put_zeros)) return 0;
  errno = EAGAIN;
  return -1;
}

extern "C" __attribute__((visibility("default"))) void* mremap(void* start, std::size_t bytes, std::size_t new_bytes,
                                                               int flags, ...) noexcept {
  std::va_list rest;
  va_start(rest, flags);
  void* destination = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const Range whole = pages_of(start, bytes);
  bool is_copied = false;
  const auto copy_once = [&](Range, int protection) { return is_copied = is_copied || put_copy(whole, protection); };
  if (whole.start % page_bytes != 0 || replace_pages(whole, copy_once))
    return at(kernel(SYS_mremap, start, bytes, new_bytes, flags, destination));
  errno = ENOMEM;
  return MAP_FAILED;
}

}  // namespace glowplug::snapshot
