// glibc's malloc takes its main heap to be one piece that ends at the break, until the break first fails to move.
// From then on it takes each extension as it comes, which is what a resumed process needs: its break is elsewhere.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "probe/snapshot/mappings.hpp"
#include "probe/snapshot/snapshot.hpp"

namespace glowplug::snapshot {
namespace {

Range range_before_break() {
  const Address end = page_up(current_break());
  Range heap{end, end};
  MappingReader reader(MappingReader::Detail::brief);
  for (Mapping mapping; reader.next(mapping);) {
    if (mapping.name == "[heap]") heap.start = std::min(heap.start, mapping.range.start);
  }
  return heap;
}

}  // namespace

void fill_holes(void* (*allocate)(std::size_t), std::size_t bytes) {
  constexpr std::size_t unbroken_bytes = 15 << 10, most_bytes = 32 << 20, widest_header = 128;
  Range row;
  for (std::size_t taken = 0; row.bytes() < unbroken_bytes && taken < most_bytes; taken += bytes) {
    const Address block = address_of(allocate(bytes));
    if (block == 0) return;
    row = {block - row.end <= 2 * bytes + widest_header ? row.start : block, block};
  }
}

void prepare_for_saving() {
  static bool is_done = false;
  if (is_done) return;
  is_done = true;

  const Range heap = range_before_break();
  // Without MAP_FIXED this lands elsewhere if the place is taken, and then the break is blocked already.
  const long barrier = kernel(SYS_mmap, heap.end, page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  constexpr std::size_t block_bytes = 32 << 10;  // too small for a mapping of its own
  void* blocks = nullptr;
  while (void* block = std::malloc(block_bytes)) {
    *static_cast<void* volatile*>(block) = blocks;
    blocks = block;
    if (!heap.holds(address_of(block))) break;
  }
  while (void* block = blocks) {
    blocks = *static_cast<void**>(block);
    std::free(block);
  }
  if (barrier != -1) kernel(SYS_munmap, barrier, page_bytes);
}

}  // namespace glowplug::snapshot
