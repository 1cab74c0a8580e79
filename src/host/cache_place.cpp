#include "host/cache_place.hpp"

#include <sys/vfs.h>
#include <unistd.h>

#include <cstdint>

#include "host/filesystems.hpp"

namespace glowplug {
namespace {

constexpr std::uint32_t overlay_magic = 0x794c7630;
constexpr std::uint32_t tmpfs_magic = 0x01021994;

// Of the path, or of its nearest existing parent.
struct statfs filesystem_of(fs::path path) {
  struct statfs status{};
  while (::statfs(path.c_str(), &status) != 0 && path.has_relative_path()) path = path.parent_path();
  return status;
}

}  // namespace

bool in_container() {
  for (const char* marker : {"/.dockerenv", "/run/.containerenv", "/.singularity.d", "/run/secrets/kubernetes.io"}) {
    if (::access(marker, F_OK) == 0) return true;
  }
  return static_cast<std::uint32_t>(filesystem_of("/").f_type) == overlay_magic;
}

CachePlace examine_cache_place(const fs::path& folder) {
  if (folder.empty()) return {};
  std::error_code ignored;
  const fs::path path = fs::absolute(folder, ignored);
  const struct statfs filesystem = filesystem_of(path);
  const auto type = static_cast<std::uint32_t>(filesystem.f_type);
  const bool is_full = filesystem.f_blocks > 0 && filesystem.f_bavail == 0;
  return {.folder = path,
          .is_writable = can_write_in(path) && !is_full,
          .remote = remote_filesystem(path),
          .is_ephemeral = (type == overlay_magic || type == tmpfs_magic) && in_container(),
          .has_entries = fs::directory_iterator(path, ignored) != fs::directory_iterator()};
}

}  // namespace glowplug
