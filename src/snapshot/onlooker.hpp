#pragma once

#include <map>

#include "base/files.hpp"
#include "protocol/protocol.hpp"

namespace glowplug {

// Any user who can get into a certain folder. A file that all may read there can tell only what this user could find
// out anyway.
class Onlooker {
 public:
  explicit Onlooker(const fs::path& folder);

  // Whether the file, or that there is none, could be found out.
  bool can_find(const fs::path& path);
  bool can_read(const fs::path& path);
  // Whether it could find out the answer, if that is about a file that is there.
  bool can_check(const Guard& guard, const fs::path& current_folder);

 private:
  bool can_enter(const fs::path& real_folder);

  std::map<fs::path, bool> folders_;
};

}  // namespace glowplug
