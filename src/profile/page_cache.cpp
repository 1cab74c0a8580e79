#include "profile/page_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "binary/elf.hpp"

namespace glowplug {

bool is_cached(int file, std::uint64_t offset) {
  struct stat status{};
  if (::fstat(file, &status) != 0 || std::cmp_less_equal(status.st_size, offset)) return true;
  offset -= offset % ::getpagesize();
  unsigned char state = 0;
  if (status.st_uid != ::geteuid()) {
    // mincore() calls every page of someone else's file resident. A read that may not wait is honest, where it exists.
    constexpr long preadv2 = elf_machine::host == elf_machine::x86_64 ? 327 : 286;
    constexpr long no_wait = 8;
    const iovec byte{&state, 1};
    return ::syscall(preadv2, file, &byte, 1L, offset, 0L, no_wait) == 1;
  }
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file, static_cast<off_t>(offset));
  if (page == MAP_FAILED) return true;
  ::mincore(page, 1, &state);
  ::munmap(page, 1);
  return (state & 1) != 0;
}

void fetch_parts(int file, const std::vector<Extent>& parts, std::uint64_t size) {
  std::optional<std::uint64_t> last;
  for (const Extent& part : parts) {
    for (auto at = part.offset; at < std::min(part.end(), size); at += read_ahead_piece) {
      ::posix_fadvise(file, at, std::min(read_ahead_piece, part.end() - at), POSIX_FADV_WILLNEED);
      last = at;
    }
  }
  // Waiting for the last keeps the number of requests in flight bounded.
  char byte = 0;
  if (last) std::ignore = ::pread(file, &byte, 1, *last);
  // A read makes the kernel doubt the time of access, and the program's stat() would have to ask for it.
  struct stat status{};
  ::fstat(file, &status);
}

std::vector<Extent> parse_stretches(std::string_view text, std::uint64_t size) {
  const Strings numbers = words(text);
  const auto place = [&](std::size_t index) {
    return std::min<std::uint64_t>(parse_integer(numbers[index]).value_or(0), size / 1024 + 1) * 1024;
  };
  std::vector<Extent> parts;
  for (std::size_t index = 0; index + 1 < numbers.size(); index += 2) {
    if (place(index) < place(index + 1)) parts.push_back({place(index), place(index + 1) - place(index)});
  }
  return parts;
}

}  // namespace glowplug
