#include "probe/snapshot/loader_state.hpp"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>

namespace glowplug::snapshot {
namespace {

FileId& id_in(const link_map* library, std::size_t offset) {
  return *at<FileId>(address_of(library) + offset);
}

}  // namespace

bool LoaderState::capture() {
  constexpr std::size_t searched_bytes = 2048;  // a whole link_map takes about 1,200
  for (const link_map* library = _r_debug.r_map; library != nullptr; library = library->l_next) {
    struct stat file{};
    if (library->l_name[0] != '/' || kernel(SYS_newfstatat, 0, library->l_name, &file, 0) != 0) continue;
    for (id_offset_ = sizeof(link_map); id_offset_ + sizeof(FileId) <= searched_bytes; id_offset_ += sizeof(long)) {
      const FileId& id = id_in(library, id_offset_);
      if (!is_readable(&id.inode)) break;
      if (id == FileId{file.st_dev, file.st_ino}) return true;
    }
  }
  return false;
}

void LoaderState::forget_all_but(std::span<const File> files) const {
  for (const link_map* library = _r_debug.r_map; library != nullptr; library = library->l_next) {
    FileId& id = id_in(library, id_offset_);
    const auto is_same = [&](const File& file) { return id == FileId{file.device, file.inode}; };
    if (id != FileId{} && std::ranges::none_of(files, is_same)) id = {};
  }
}

void LoaderState::restore(std::span<const Renumbering> changes) const {
  if (changes.empty()) return;
  for (const link_map* library = _r_debug.r_map; library != nullptr; library = library->l_next) {
    FileId& id = id_in(library, id_offset_);
    const auto change = std::ranges::find(changes, id, &Renumbering::saved);
    if (change != changes.end()) id = change->current;
  }
}

}  // namespace glowplug::snapshot
