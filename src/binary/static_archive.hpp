#pragma once

#include <functional>

#include "binary/source.hpp"

// The format of ar(1): "!<arch>\n", then for each member a 60-byte header and its bytes, padded to an even offset.
namespace glowplug {

bool is_static_archive(std::string_view start);

// Visits each member with its offset in the archive. An error from `visit` gains the member's name.
void for_each_object(Source& archive, const std::function<void(Source& object, std::uint64_t offset)>& visit);

}  // namespace glowplug
