#pragma once

#include <string_view>

// The fixed lists of what is known not to be a secret, and so may be stored.
namespace glowplug {

bool is_harmless_variable(std::string_view name, std::string_view value);
// Python and libc read these before there is any hook to see it. All are harmless.
bool is_read_at_start(std::string_view name);
// The name of an option, or a small number.
bool is_harmless_argument(std::string_view argument);

}  // namespace glowplug
