#include "probe/snapshot/discarding.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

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
bool replace_pages(Range range) {
  Mapping snapshot;
  for (MappingReader reader(MappingReader::Detail::brief); !snapshot.range.holds(address_of(resumed_tables.header));) {
    if (!reader.next(snapshot)) return false;
  }
  MappingReader reader(MappingReader::Detail::brief);
  for (Mapping mapping; reader.next(mapping) && mapping.range.start < range.end;) {
    if (!mapping.range.overlaps(range) || mapping.inode != snapshot.inode || mapping.device != snapshot.device)
      continue;
    const Range part = common_part(range, mapping.range);
    constexpr int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    if (kernel(SYS_mmap, part.start, part.bytes(), mapping.protection, flags, -1, 0) == -1) return false;
  }
  if (reader.error() != 0) return false;
  if (is_replaced != nullptr) for_each_flag(range, [](std::size_t page) { is_replaced[page] = true; });
  return true;
}

}  // namespace

void zero_discarded_pages_of(Tables tables) {
  const long flags = kernel(SYS_mmap, 0, tables.header->memory_bytes / page_bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  resumed_tables = tables;
  is_replaced = flags != -1 ? at<std::atomic<bool>>(flags) : nullptr;
}

extern "C" __attribute__((visibility("default"))) int madvise(void* start, std::size_t bytes, int advice) noexcept {
  if (kernel(SYS_madvise, start, bytes, advice) != 0) return -1;
  if (advice != MADV_DONTNEED || resumed_tables.header == nullptr) return 0;
  const Range range{address_of(start), page_up(address_of(start) + bytes)};
  if (!may_be_from_snapshot(range) || replace_pages(range)) return 0;
  errno = EAGAIN;
  return -1;
}

}  // namespace glowplug::snapshot
