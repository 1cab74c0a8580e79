#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace glowplug {

// "nfs", "lustre", "fuse" and the like, if each request for this path, or its nearest existing parent, leaves the
// kernel. Nothing for a local filesystem.
std::optional<std::string> remote_filesystem(fs::path path);

// Whether this user could create files in the folder, after creating the folder itself if need be.
bool can_write_in(fs::path folder);

}  // namespace glowplug
