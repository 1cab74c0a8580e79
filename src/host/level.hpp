#pragma once

#include <algorithm>
#include <optional>

#include "base/text.hpp"

namespace glowplug {

// How much is ready before a run starts.
enum class Level { plain, fork, context, rehearsed };

inline Strings level_names() {
  return {"plain", "fork", "context", "rehearsed"};
}

inline std::string name_of(Level level) {
  return level_names()[static_cast<int>(level)];
}

inline std::optional<Level> parse_level(std::string_view name) {
  const Strings names = level_names();
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? std::optional(static_cast<Level>(found - names.begin())) : std::nullopt;
}

// The highest level that may be used, and why no higher.
struct Ceiling {
  Level level = Level::rehearsed;
  std::string why = "this is the highest level";

  void lower_to(Level lower, std::string_view reason) {
    if (lower < level) *this = {lower, std::string(reason)};
  }
  void lower_to(const Ceiling& other) { lower_to(other.level, other.why); }
  bool operator==(const Ceiling&) const = default;
};

}  // namespace glowplug
