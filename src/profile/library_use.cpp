#include "profile/library_use.hpp"

#include <algorithm>

#include "profile/page_cache.hpp"

namespace glowplug {
namespace {

// Not the path: links and RPATHs lead to one library by many.
std::string key_of(const std::string& path, std::uint64_t size) {
  return fs::path(path).filename().native() + " " + std::to_string(size);
}

bool is_our_own(const std::string& path) {
  return path.starts_with("/proc/") || contains(path, "/probes/stall-");
}

}  // namespace

void learn_library_use(Profile& profile, const Events& journal) {
  const auto libraries = all_of_kind<protocol::UsedLibrary>(journal);
  if (libraries.empty()) return;
  profile.used_stretches.clear();
  auto next_place = profile.files.begin();
  for (const auto& [path, stretches] : libraries) {
    std::error_code error;
    const std::uint64_t size = is_our_own(path) ? 0 : fs::file_size(path, error);
    if (error || size == 0) continue;
    const auto known = std::ranges::find(profile.files, path);
    next_place = std::next(known != profile.files.end() ? known : profile.files.insert(next_place, path));
    if (!stretches.empty()) profile.used_stretches[key_of(path, size)] = stretches;
  }
}

std::vector<Extent> used_parts(const Profile& profile, const std::string& path, std::uint64_t size) {
  const auto found = profile.used_stretches.find(key_of(path, size));
  return found != profile.used_stretches.end() ? parse_stretches(found->second, size) : std::vector<Extent>();
}

}  // namespace glowplug
