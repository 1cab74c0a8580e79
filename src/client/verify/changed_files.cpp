#include "client/verify/changed_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

constexpr std::size_t most_watched_files = 200'000;
constexpr std::uintmax_t largest_compared_file = 1 << 30;
constexpr std::uintmax_t largest_kept_text = 1 << 20;
constexpr std::size_t most_kept_text = 64 << 20;

std::map<std::string, fs::file_time_type> file_times() {
  std::map<std::string, fs::file_time_type> times;
  std::error_code ignored;
  const fs::path state = real_path(cache_folder(Environment::current()));
  for (fs::recursive_directory_iterator entry(".", fs::directory_options::skip_permission_denied), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__pycache__" || (name == state.filename() && real_path(*entry) == state))
      entry.disable_recursion_pending();
    if (entry->is_regular_file(ignored)) times[entry->path().string().substr(2)] = entry->last_write_time(ignored);
    if (times.size() > most_watched_files)
      throw Error(fmt::format(
          "--verify compares the files under the current folder, and there are over {}. Run it from a smaller one.",
          most_watched_files));
  }
  return times;
}

std::string text_or_summary(const std::string& path, bool may_keep_text) {
  std::error_code ignored;
  const std::uintmax_t size = fs::file_size(path, ignored);
  if (size > largest_compared_file) return fmt::format("{} bytes, checksum not taken", size);
  std::string content = try_read_file(path).value_or("");
  if (may_keep_text && size <= largest_kept_text && content.find('\0') == std::string::npos) return content;
  return fmt::format("{} bytes, checksum {}", size, digest(content).substr(0, 12));
}

}  // namespace

void FileWatch::begin_run() {
  times_ = file_times();
  ::usleep(10'000);  // file times tick coarsely
}

FileChanges FileWatch::end_run(bool is_bare) {
  FileChanges whole;
  std::size_t kept = 0;
  for (const auto& [path, time] : file_times()) {
    const auto before = times_.extract(path);
    if (!before || before.mapped() != time) kept += (whole[path] = text_or_summary(path, kept < most_kept_text)).size();
  }
  for (const auto& [path, time] : times_) whole[path] = "(removed)";

  FileChanges changes = whole;
  for (auto& [path, text] : changes) {
    const auto old = previous_.find(path);
    if (old == previous_.end() || !text.starts_with(old->second)) continue;
    if (is_bare && !has_seen_bare_run_ && text.size() > old->second.size()) logs_.insert(path);
    if (logs_.contains(path)) text.erase(0, old->second.size());
  }
  has_seen_bare_run_ |= is_bare;
  previous_ = std::move(whole);
  return changes;
}

}  // namespace glowplug
