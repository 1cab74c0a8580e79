#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug {

using Strings = std::vector<std::string>;

// Keeps empty parts.
Strings split(std::string_view text, char separator);
// Splits at runs of white space.
Strings words(std::string_view text);
std::string join(const Strings& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
bool contains(std::string_view text, std::string_view part);
// "1 file", "2 files".
std::string counted(std::size_t count, std::string_view one, std::string_view ending = "s");

// The whole text must be the number.
std::optional<std::int64_t> parse_integer(std::string_view text);
// "90", "90s", "10m", "1.5h" or "2d", in seconds.
std::optional<double> parse_duration(std::string_view text);

// One word for a POSIX shell, whatever the text holds.
std::string shell_quote(std::string_view text);
std::string shell_join(const Strings& command);

// With control characters spelled out, so that a file name cannot steer a terminal.
std::string printable(std::string_view text);

}  // namespace glowplug
