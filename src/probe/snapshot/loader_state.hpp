// The loader knows a library that is already loaded, under whatever name, by its device and inode. In a copy of the
// files, such as a container's, the same numbers belong to other files.
#pragma once

#include <span>

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const FileId&) const = default;
};

struct Renumbering {
  FileId saved;
  FileId current;
};

class LoaderState {
 public:
  bool capture();
  // For libraries whose files have no name, and so will not exist any more.
  void forget_all_but(std::span<const File> files) const;
  void restore(std::span<const Renumbering> changes) const;

 private:
  std::size_t id_offset_ = 0;  // within the private part of a link_map
};

}  // namespace glowplug::snapshot
