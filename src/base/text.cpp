#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

namespace glowplug {
namespace {
constexpr std::string_view white_space = " \t\r\n\f\v";
}

Strings split(std::string_view text, char separator) {
  Strings parts;
  while (true) {
    const auto end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

Strings words(std::string_view text) {
  Strings found;
  while (!(text = trim(text)).empty()) {
    found.emplace_back(text.substr(0, text.find_first_of(white_space)));
    text.remove_prefix(found.back().size());
  }
  return found;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string joined;
  for (const auto& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(white_space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(white_space) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string counted(std::size_t count, std::string_view one, std::string_view ending) {
  return std::to_string(count).append(" ").append(one).append(count == 1 ? "" : ending);
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<double> parse_duration(std::string_view text) {
  static const std::map<std::string, double> units{{"", 1},     {"s", 1},    {"m", 60},
                                                   {"min", 60}, {"h", 3600}, {"d", 86400}};
  text = trim(text);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || !std::isfinite(value) || value < 0) return std::nullopt;
  const auto unit = units.find(lowercase(trim({end, text.end()})));
  if (unit == units.end()) return std::nullopt;
  return value * unit->second;
}

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_-+=/.,:@%", {&letter, 1});
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + join(split(text, '\''), "'\\''") + "'";
}

std::string shell_join(const Strings& command) {
  Strings quoted;
  for (const auto& word : command) quoted.push_back(shell_quote(word));
  return join(quoted, " ");
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const unsigned char letter : text) {
    if (letter < 0x20 || letter == 0x7f) {
      shown += fmt::format("\\x{:02x}", letter);
    } else {
      shown += static_cast<char>(letter);
    }
  }
  return shown;
}

}  // namespace glowplug
