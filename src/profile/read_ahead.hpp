#pragma once

#include "profile/profile.hpp"

namespace glowplug {

// Brings what loading the profile's files will read into the kernel's caches, many at a time, in order: folders,
// bytecode, data, and the used parts of each library and of the libraries that it needs.
void fetch_files(const Profile& profile);

// The same beside a run, which gets modules and listings by way of its pack if they are remote. It returns at once if
// they are local and seem to be cached already.
void read_ahead(const Profile& profile, const std::string& pack_address = "");

// By the name alone: "x.so" or "x.so.1.2".
bool is_library_name(std::string_view path);

}  // namespace glowplug
