#include "cli/command.hpp"

#include <fmt/format.h>

namespace glowplug::cli {

std::optional<Seconds> Arguments::time(const std::string& name) const {
  const auto text = value(name);
  if (!text) return std::nullopt;
  const double seconds = parse_duration(*text).value_or(0);
  if (seconds <= 0 || seconds > 365 * 86400) {
    throw Error(fmt::format("{} takes a time of up to 365d, such as 90s, 30m or 8h, not '{}'", name, printable(*text)));
  }
  return Seconds(seconds);
}

}  // namespace glowplug::cli
