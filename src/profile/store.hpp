#pragma once

#include <optional>

#include "base/files.hpp"
#include "profile/profile.hpp"

// A profile is stored as CACHE/profiles/ID.json: one object with "version" (1) and the members of Profile.
// Text is bytes, written as the Latin-1 characters of the same numbers, since a path need not be UTF-8.
// Members that are missing take their defaults and unknown ones are ignored, so adding one needs no new version.
// A file that cannot be read counts as no profile: the next run is observed and replaces it.
namespace glowplug {

std::string encode_profile(const Profile& profile);
std::optional<Profile> decode_profile(std::string_view text);

std::optional<Profile> load_profile(const fs::path& cache, const std::string& id);
// Throws if it cannot. The oldest profiles make way once there are very many.
void save_profile(const fs::path& cache, const std::string& id, const Profile& profile);

// Deletes the least recently written files of a folder until at most this many, and this much, are left.
void trim_folder(const fs::path& folder, std::size_t most_files, std::uintmax_t most_bytes);

}  // namespace glowplug
