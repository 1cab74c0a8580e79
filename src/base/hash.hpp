#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace glowplug {

// 32 hexadecimal digits. For names and change detection, not for secrets.
std::string digest(std::string_view bytes);
// Lists that differ only in where they are split get different digests.
std::string digest_of_parts(const Strings& parts);
bool is_digest(std::string_view text);

}  // namespace glowplug
