#pragma once

#include <cstdint>
#include <ctime>
#include <optional>

#include "base/text.hpp"

namespace glowplug {

// The files that a template was made from, as they were. It is checked before every run, so it is quick: about a
// microsecond a file, on several threads, and on a remote filesystem only the folders that installers change.
class WatchList {
 public:
  WatchList() = default;
  // A path in `files` may be missing, and then must stay so. `folders` are those on sys.path. Relative paths are
  // taken from `current_folder`, here and at each check.
  WatchList(const Strings& files, const Strings& folders, const std::string& current_folder);

  // The first path that is not as it was.
  [[nodiscard]] std::optional<std::string> first_change(const std::string& current_folder) const;
  // A file that was changed after this time may have been read before the change.
  [[nodiscard]] std::optional<std::string> first_newer_than(const timespec& time) const;

 private:
  struct Stamp {
    std::uint64_t inode = 0;
    std::int64_t size = -1;
    std::int64_t changed_ns = 0;
    std::int64_t modified_ns = 0;
    std::uint64_t links = 1;
    [[nodiscard]] bool is_same_file_as(const Stamp& other) const;
  };
  struct Entry {
    std::string name;
    bool watches_listing = false;  // otherwise a folder need only exist
    Stamp stamp;
  };
  struct Folder {
    std::string path;
    std::vector<Entry> entries;
  };

  static Stamp stamp_of(int folder, const Entry& entry);

  std::vector<Folder> folders_;
  std::size_t count_ = 0;
  std::string driver_;
};

}  // namespace glowplug
