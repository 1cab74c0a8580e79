#include "base/file_stamp.hpp"

#include <sys/stat.h>

#include <charconv>

#include "base/clock.hpp"

namespace glowplug {

FileStamp FileStamp::of(const char* path, int folder) {
  struct stat status{};
  if (::fstatat(folder, path, &status, 0) != 0) return {};
  const Kind kind = S_ISREG(status.st_mode) ? Kind::file : S_ISDIR(status.st_mode) ? Kind::folder : Kind::other;
  return {kind, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim),
          kind == Kind::file && status.st_nlink > 1};
}

std::string FileStamp::text() const {
  if (kind == Kind::missing) return "-";
  char digits[64];
  char* end = digits;
  for (const std::int64_t number : {size, modified_ns, changed_ns}) {
    end = std::to_chars(end, std::end(digits) - 1, number, 36).ptr;
    *end++ = ' ';
  }
  return {digits, end - 1};
}

bool FileStamp::was_changed_since(std::int64_t time_ns) const {
  constexpr std::int64_t tick_ns = 10'000'000;
  // A file server's clock may be ahead, and conda and uv move the time of change by linking the file elsewhere.
  const std::int64_t when = has_other_links ? modified_ns : changed_ns;
  return when > time_ns - tick_ns && when <= wall_clock_ns();
}

std::int64_t wall_clock_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return nanoseconds(time);
}

}  // namespace glowplug
