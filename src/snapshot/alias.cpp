#include "snapshot/alias.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <random>
#include <tuple>

#include "profile/store.hpp"

namespace glowplug {

std::string alias_of(const std::string& digest) {
  constexpr std::size_t most_aliases = 500;
  constexpr unsigned new_aliases_between_trims = 32;  // a start waits for it
  const fs::path folder = fmt::format("/dev/shm/glowplug-{}", ::geteuid());
  struct statfs status{};
  if (::statfs(folder.parent_path().c_str(), &status) != 0 || status.f_type != TMPFS_MAGIC) return "";
  try {
    make_private_folder(folder);
    if (std::string known = link_target(folder / digest); !known.empty()) return known;
    std::random_device random;
    // A link is made whole or not at all, so ranks that start together agree on one.
    std::ignore = ::symlink(fmt::format("{:08x}{:08x}", random(), random()).c_str(), (folder / digest).c_str());
    if (random() % new_aliases_between_trims == 0) trim_folder(folder, most_aliases, SIZE_MAX);
    return link_target(folder / digest);
  } catch (const std::exception&) {
    return "";
  }
}

}  // namespace glowplug
