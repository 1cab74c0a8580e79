#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug {

namespace fs = std::filesystem;

// Empty if the file cannot be read.
std::string first_bytes(const fs::path& path, std::size_t count);
std::optional<std::string> try_read_file(const fs::path& path);

// Writes in place, so that the path may be /dev/stdout or a pipe. For files that the user names.
void write_file(const fs::path& path, std::string_view content);

// Readers see the old content or the new, never a part. The file belongs to the user alone.
void write_file_atomically(const fs::path& path, std::string_view content);

// Creates the folder with mode 0700. Refuses one that is a link or that belongs to someone else.
void make_private_folder(const fs::path& path);

// Sorted. Empty if the folder cannot be read.
std::vector<std::string> list_folder(const fs::path& path);

// Empty if the path is not a link.
std::string link_target(const fs::path& path);

// With links resolved, or the path itself if it does not exist.
fs::path real_path(const fs::path& path);

}  // namespace glowplug
