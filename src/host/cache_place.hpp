#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace glowplug {

// How good a folder is for keeping a cache. It need not exist yet.
struct CachePlace {
  fs::path folder;  // empty if there is none, as when HOME is unset
  bool is_writable = false;
  std::optional<std::string> remote;  // "nfs" and the like
  bool is_ephemeral = false;          // on a container's own layer, or in a container's memory
  bool has_entries = false;

  [[nodiscard]] bool is_good() const { return is_writable && !remote && !is_ephemeral; }
};

CachePlace examine_cache_place(const fs::path& folder);

bool in_container();

}  // namespace glowplug
