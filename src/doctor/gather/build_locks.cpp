#include <sys/stat.h>

#include <algorithm>
#include <ctime>

#include "doctor/gather/parts.hpp"
#include "host/filesystems.hpp"

namespace glowplug::doctor {
namespace {

// The builder keeps the lock open.
bool is_open_in_a_process(const fs::path& lock) {
  const std::string wanted = real_path(lock);
  return std::ranges::any_of(list_folder("/proc"), [&](const std::string& name) {
    const fs::path descriptors = fs::path("/proc") / name / "fd";
    return parse_integer(name) && std::ranges::any_of(list_folder(descriptors), [&](const std::string& number) {
             return link_target(descriptors / number) == wanted;
           });
  });
}

double idle_seconds(const fs::path& folder) {
  std::time_t newest = 0;
  for (const auto& name : list_folder(folder)) {
    if (struct stat status{}; ::lstat((folder / name).c_str(), &status) == 0)
      newest = std::max(newest, status.st_mtime);
  }
  return std::max(0.0, std::difftime(std::time(nullptr), newest));
}

// An extension is built in ROOT/NAME, or in ROOT/py312_cu130/NAME.
void find_locks(const fs::path& root, bool may_descend, std::vector<BuildLock>& locks) {
  for (const auto& name : list_folder(root)) {
    const fs::path lock = root / name / "lock";
    if (struct stat status{}; ::lstat(lock.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
      locks.push_back(
          {lock, idle_seconds(root / name), is_open_in_a_process(lock), remote_filesystem(lock).has_value()});
    } else if (may_descend && name.starts_with("py")) {
      find_locks(root / name, false, locks);
    }
  }
}

}  // namespace

std::vector<BuildLock> find_build_locks(const fs::path& extensions) {
  std::vector<BuildLock> locks;
  find_locks(extensions, true, locks);
  return locks;
}

}  // namespace glowplug::doctor
