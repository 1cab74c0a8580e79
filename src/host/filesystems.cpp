#include "host/filesystems.hpp"

#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <map>

namespace glowplug {
namespace {

bool step_up(fs::path& path) {
  if (errno != ENOENT || path == "." || path == "/") return false;
  path = path.has_parent_path() ? path.parent_path() : ".";
  return true;
}

}  // namespace

std::optional<std::string> remote_filesystem(fs::path path) {
  static const std::map<std::uint32_t, const char*> kinds{
      {0x6969, "nfs"},      {0x0BD00BD0, "lustre"}, {0x65735546, "fuse"},  {0x01021997, "9p"},
      {0xFF534D42, "cifs"}, {0xFE534D42, "smb"},    {0x47504653, "gpfs"},  {0x19830326, "beegfs"},
      {0x00C36400, "ceph"}, {0x5346414F, "afs"},    {0xAAD7AAEA, "panfs"}, {0x18031977, "wekafs"}};
  struct statfs status{};
  while (::statfs(path.c_str(), &status) != 0) {
    if (!step_up(path)) return std::nullopt;
  }
  const auto kind = kinds.find(static_cast<std::uint32_t>(status.f_type));
  if (kind == kinds.end()) return std::nullopt;
  return kind->second;
}

bool can_write_in(fs::path folder) {
  while (::access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    if (!step_up(folder)) return false;
  }
  return true;
}

}  // namespace glowplug
