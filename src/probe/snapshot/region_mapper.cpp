#include "probe/snapshot/region_mapper.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

namespace glowplug::snapshot {
namespace {

constexpr const char* refused = "the kernel refused a mapping";

bool map_at(Range place, int protection, std::uint16_t marks, int file = -1, std::uint64_t offset = 0) {
  const int flags = MAP_FIXED | ((marks & mark::shared) != 0 ? MAP_SHARED : MAP_PRIVATE) |
                    ((marks & mark::no_reserve) != 0 ? MAP_NORESERVE : 0) |
                    ((marks & mark::stack) != 0 ? MAP_GROWSDOWN | MAP_STACK : 0) | (file < 0 ? MAP_ANONYMOUS : 0);
  return kernel(SYS_mmap, place.start, place.bytes(), protection, flags, file, offset) != -1;
}

// Archives and container layers may drop the fraction of a second.
bool is_unchanged(const File& saved, const struct stat& status) {
  return static_cast<std::uint64_t>(status.st_size) == saved.bytes && status.st_mtim.tv_sec == saved.modified_seconds &&
         (status.st_mtim.tv_nsec == 0 || status.st_mtim.tv_nsec == saved.modified_nanoseconds);
}

Failure restore_marks(std::uint16_t marks, Range place) {
  constexpr int wipe_on_fork = 18;
  constexpr int install_guard = 102;  // since Linux 6.13
  if ((marks & mark::guard) != 0 && kernel(SYS_madvise, place.start, place.bytes(), install_guard) != 0 &&
      kernel(SYS_mprotect, place.start, place.bytes(), PROT_NONE) != 0)
    return {refused, errno};
  static constexpr std::pair<std::uint16_t, int> advices[] = {{mark::wipe_on_fork, wipe_on_fork},
                                                              {mark::dont_fork, MADV_DONTFORK},
                                                              {mark::dont_dump, MADV_DONTDUMP},
                                                              {mark::huge_pages, MADV_HUGEPAGE},
                                                              {mark::no_huge_pages, MADV_NOHUGEPAGE}};
  for (const auto& [bit, advice] : advices) {
    if ((marks & bit) == 0 || kernel(SYS_madvise, place.start, place.bytes(), advice) == 0) continue;
    // Random generators notice a fork by such a page. The droppable ones are the vDSO's, which are no longer used.
    if (bit == mark::wipe_on_fork && (marks & mark::droppable) == 0)
      return {"this kernel cannot wipe memory on fork", errno};
  }
  return {};
}

}  // namespace

Failure RegionMapper::map(const Region& region, Range place) {
  const Failure failure = map_contents(region, place);
  return failure ? failure : restore_marks(region.marks, place);
}

Failure RegionMapper::map_contents(const Region& region, Range place) {
  switch (region.source) {
    case Source::zeros:
      return map_at(place, region.protection, region.marks) ? Failure{} : Failure{refused, errno};
    case Source::file:
      if (const Failure failure = open_file(region.file)) return failure;
      if (map_at(place, region.protection, region.marks, file_, region.offset)) return {};
      return {errno == EPERM ? "a library is on a mount that forbids executing" : refused, errno,
              tables_.path_of(tables_.files()[region.file])};
    case Source::snapshot:
      if (map_at(place, region.protection, region.marks, snapshot_, region.offset)) return {};
      if ((region.protection & PROT_EXEC) == 0) return {refused, errno};
      break;  // the snapshot's mount may forbid executing
    case Source::copy:
      break;
  }
  return copy_contents(region, place);
}

Failure RegionMapper::copy_contents(const Region& region, Range place) {
  constexpr int writable = PROT_READ | PROT_WRITE;
  if (!map_at(place, writable, region.marks)) return {refused, errno};
  if (!transfer(SYS_pread64, snapshot_, {place.end - range_of(region).bytes(), place.end}, region.offset))
    return {"the snapshot could not be read", errno};
  if ((region.marks & mark::vdso) != 0 && !vdso_.redirect(place)) return {"the saved vDSO is of an unknown kind"};
  if (region.protection != writable && kernel(SYS_mprotect, place.start, place.bytes(), region.protection) != 0)
    return {refused, errno};
  return {};
}

Failure RegionMapper::open_file(std::uint32_t index) {
  if (file_ >= 0 && file_index_ == index) return {};
  close_file();
  const File& saved = tables_.files()[index];
  const char* path = tables_.path_of(saved);
  file_index_ = index;
  file_ = kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  if (file_ < 0 || kernel(SYS_fstat, file_, &status) != 0) return {"a mapped file could not be opened", errno, path};
  if (!is_unchanged(saved, status)) return {"a mapped file has changed", 0, path};
  // Files are numbered in the order of their first regions.
  const Renumbering numbers{{saved.device, saved.inode}, {status.st_dev, status.st_ino}};
  if (index >= seen_files_) {
    seen_files_ = index + 1;
    if (numbers.saved != numbers.current) renumberings_.add(numbers);
  }
  return {};
}

void RegionMapper::close_file() {
  if (file_ >= 0) kernel(SYS_close, std::exchange(file_, -1));
}

}  // namespace glowplug::snapshot
