#include "trace/switches.hpp"

#include <algorithm>
#include <array>

namespace glowplug::trace {

Strings switches_in(std::string_view source) {
  constexpr std::array hints{"OFFLINE", "DISABLE", "NO_", "SKIP", "UPDATE", "CHECK", "TELEMETRY", "ANALYTICS", "LOCAL"};
  Strings names;
  for (const std::string& line : split(source, '\n')) {
    if (!contains(line, "environ") && !contains(line, "getenv")) continue;
    for (const char quote : {'"', '\''}) {
      const Strings parts = split(line, quote);
      for (std::size_t index = 1; index + 1 < parts.size(); index += 2) {
        const std::string& name = parts[index];
        const bool is_variable = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
        if (is_variable && std::ranges::any_of(hints, [&](const char* hint) { return contains(name, hint); })) {
          names.push_back(name);
        }
      }
    }
  }
  return names;
}

}  // namespace glowplug::trace
