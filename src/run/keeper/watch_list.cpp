#include "run/keeper/watch_list.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/parallel.hpp"
#include "host/filesystems.hpp"

namespace glowplug {
namespace {

Fd open_folder(const std::string& path, const std::string& current_folder) {
  return Fd(
      ::open((path.starts_with('/') ? path : current_folder + "/" + path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// The kernel makes this folder anew each time that the module is loaded.
std::string driver_identity() {
  struct stat status{};
  return ::stat("/sys/module/nvidia", &status) == 0 ? std::to_string(status.st_ino) : "";
}

}  // namespace

WatchList::Stamp WatchList::stamp_of(int folder, const Entry& entry) {
  struct stat status{};
  if (folder < 0 || ::fstatat(folder, entry.name.c_str(), &status, 0) != 0) return {};
  if (S_ISDIR(status.st_mode) && !entry.watches_listing) return {.size = 0};
  return {status.st_ino, status.st_size, nanoseconds(status.st_ctim), nanoseconds(status.st_mtim),
          S_ISREG(status.st_mode) ? status.st_nlink : 1};
}

// The change time counts, since `cp -p` and archives put the modification time back. But it also moves when conda or
// uv links the file into another environment.
bool WatchList::Stamp::is_same_file_as(const Stamp& other) const {
  return inode == other.inode && size == other.size && modified_ns == other.modified_ns &&
         (changed_ns == other.changed_ns || links != other.links);
}

WatchList::WatchList(const Strings& files, const Strings& folders, const std::string& current_folder)
    : driver_(driver_identity()) {
  std::map<std::string, std::map<std::string, bool>> tree;
  const auto add = [&](const fs::path& path, bool watches_listing) {
    tree[path.has_parent_path() ? path.parent_path() : "."][path.has_filename() ? path.filename() : "."] |=
        watches_listing;
  };
  Strings remote;
  for (const auto& folder : folders) {
    add(folder, true);
    if (remote_filesystem(folder)) remote.push_back(folder + "/");
  }
  for (const auto& file : files) {
    if (std::ranges::none_of(remote, [&](const auto& folder) { return file.starts_with(folder); })) add(file, false);
  }
  for (const auto& [path, names] : tree) {
    const Fd opened = open_folder(path, current_folder);
    Folder& folder = folders_.emplace_back(Folder{path});
    for (const auto& [name, watches_listing] : names) {
      Entry& entry = folder.entries.emplace_back(Entry{name, watches_listing});
      entry.stamp = stamp_of(opened.get(), entry);
    }
    count_ += names.size();
  }
}

std::optional<std::string> WatchList::first_change(const std::string& current_folder) const {
  if (driver_identity() != driver_) return "the NVIDIA driver";
  constexpr std::size_t files_worth_a_thread = 400;
  const int threads = std::min<int>({usable_cores(), 8, static_cast<int>(count_ / files_worth_a_thread)});
  std::optional<std::string> change;
  std::once_flag first;
  parallel_for(folders_.size(), threads, [&](std::size_t index) {
    const Folder& folder = folders_[index];
    const Fd opened = open_folder(folder.path, current_folder);
    for (const Entry& entry : folder.entries) {
      if (!stamp_of(opened.get(), entry).is_same_file_as(entry.stamp))
        std::call_once(first, [&] { change = fs::path(folder.path) / entry.name; });
    }
  });
  return change;
}

std::optional<std::string> WatchList::first_newer_than(const timespec& time) const {
  timespec present{};
  ::clock_gettime(CLOCK_REALTIME, &present);
  for (const Folder& folder : folders_) {
    for (const Entry& entry : folder.entries) {
      const std::int64_t changed = entry.stamp.links > 1 ? entry.stamp.modified_ns : entry.stamp.changed_ns;
      if (changed > nanoseconds(time) && changed <= nanoseconds(present)) return fs::path(folder.path) / entry.name;
    }
  }
  return std::nullopt;
}

}  // namespace glowplug
