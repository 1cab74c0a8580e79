#pragma once

#include <map>
#include <set>
#include <string>

#include "base/files.hpp"

namespace glowplug {

// By path: the text of a small file, the size and checksum of any other, or a note that it was removed.
using FileChanges = std::map<std::string, std::string>;

// What one run after another does to the files under the current folder, outside hidden folders and bytecode.
class FileWatch {
 public:
  void begin_run();
  // Of a log that the first bare run added to, only what is new counts.
  FileChanges end_run(bool is_bare);

 private:
  std::map<std::string, fs::file_time_type> times_;
  FileChanges previous_;
  std::set<std::string> logs_;
  bool has_seen_bare_run_ = false;
};

}  // namespace glowplug
