#include "trace/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "trace/kinds.hpp"

namespace glowplug::trace {

std::vector<Part> parts_of(const Result& result) {
  std::vector<std::size_t> order(result.phases.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return result.phases[index].seconds; });
  std::vector<Part> parts;
  std::map<std::string, std::size_t> by_line;
  for (const std::size_t index : order) {
    const Phase& phase = result.phases[index];
    const bool is_at_line = phase.kind == Kind::program && !phase.where.empty();
    const std::size_t place = is_at_line ? by_line.try_emplace(phase.where, parts.size()).first->second : parts.size();
    if (place == parts.size()) {
      parts.push_back({phase});
    } else {
      parts[place].phase.seconds += phase.seconds;
    }
    parts[place].phases.push_back(index);
  }
  std::ranges::stable_sort(parts, std::greater(), [](const Part& part) { return part.phase.seconds; });
  return parts;
}

std::string longest_parts(const Result& result) {
  constexpr std::size_t most_named = 3;
  Strings said;
  for (const Part& part : parts_of(result)) {
    const double share = part.phase.seconds / result.wall_s;
    if (said.size() == most_named || (!said.empty() && share < 0.1)) break;
    said.push_back(fmt::format("{:.2f} s ({:.0f}%) in {}", part.phase.seconds, 100 * share, describe(part.phase)));
  }
  return join(said, "; ");
}

}  // namespace glowplug::trace
