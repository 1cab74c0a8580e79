#include "snapshot/onlooker.hpp"

#include <sys/stat.h>

namespace glowplug {
namespace {

bool is_absent_or_has(const fs::path& path, mode_t right) {
  struct stat status{};
  return ::stat(path.c_str(), &status) != 0 || (status.st_mode & right) != 0;
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real;
}

}  // namespace

Onlooker::Onlooker(const fs::path& folder) {
  for (fs::path above = resolved(folder); !folders_.contains(above); above = above.parent_path())
    folders_[above] = true;
}

bool Onlooker::can_enter(const fs::path& real_folder) {
  if (const auto known = folders_.find(real_folder); known != folders_.end()) return known->second;
  return folders_[real_folder] = is_absent_or_has(real_folder, S_IXOTH) && can_enter(real_folder.parent_path());
}

bool Onlooker::can_find(const fs::path& path) {
  return path.is_absolute() && can_enter(resolved(path.parent_path())) && can_enter(resolved(path).parent_path());
}

bool Onlooker::can_read(const fs::path& path) {
  return can_find(path) && is_absent_or_has(path, S_IROTH);
}

bool Onlooker::can_check(const Guard& guard, const fs::path& current_folder) {
  const fs::path path = current_folder / guard.subject.substr(0, guard.subject.find('\n'));
  const bool is_about_content = guard.question == Question::content || guard.question == Question::listing;
  const bool is_about_names = guard.question == Question::presence || guard.question == Question::permission ||
                              guard.question == Question::libraries || guard.question == Question::packages;
  std::error_code error;
  if ((!is_about_content && !is_about_names) || !fs::exists(path, error)) return true;
  return is_about_content ? can_read(path) : can_find(path);
}

}  // namespace glowplug
