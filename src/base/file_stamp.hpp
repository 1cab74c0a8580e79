#pragma once

#include <fcntl.h>

#include <cstdint>
#include <string>

namespace glowplug {

// What tells, without reading it, that a file has not been touched. It has no inode or device, which copies change.
struct FileStamp {
  enum class Kind { missing, file, folder, other };
  Kind kind = Kind::missing;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;  // `cp -p` and archives put the other time back
  bool has_other_links = false;

  static FileStamp of(const char* path, int folder = AT_FDCWD);
  [[nodiscard]] std::string text() const;
  // File times tick coarsely, so a file that was changed just before this time may yet change unseen.
  [[nodiscard]] bool was_changed_since(std::int64_t time_ns) const;
};

std::int64_t wall_clock_ns();

}  // namespace glowplug
