#pragma once

#include "binary/source.hpp"
#include "profile/profile.hpp"

// Which parts of its libraries a command touches. They are only ever a hint for reading ahead.
namespace glowplug {

// Puts each library of the journal among the profile's files, after the module that brought it in.
void learn_library_use(Profile& profile, const Events& journal);

// Empty if they are not known, as for another build of the library.
std::vector<Extent> used_parts(const Profile& profile, const std::string& path, std::uint64_t size);

}  // namespace glowplug
