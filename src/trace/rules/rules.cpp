#include "trace/rules/rules.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace glowplug::trace {

std::vector<Phase> heaviest(const Result& result, Kind kind, std::size_t count) {
  std::vector<Phase> phases;
  std::ranges::copy_if(result.phases, std::back_inserter(phases), [&](const Phase& p) { return p.kind == kind; });
  std::ranges::stable_sort(phases, std::greater(), &Phase::seconds);
  while (phases.size() > count || (phases.size() > 1 && phases.back().seconds < 0.05)) phases.pop_back();
  return phases;
}

std::string listed(const std::vector<Phase>& phases) {
  Strings parts;
  for (const Phase& phase : phases) {
    parts.push_back(fmt::format("{} ({:.1f} s{}{})", phase.name.empty() ? "code of unknown origin" : phase.name,
                                phase.seconds, phase.where.empty() ? "" : ", ", phase.where));
  }
  return join(parts, ", ");
}

bool has_recent_python(const Result& result) {
  return std::ranges::any_of(result.phases, [](const Phase& phase) {
    constexpr std::string_view start = "Python 3.";
    return phase.kind == Kind::interpreter && phase.name.starts_with(start) &&
           parse_integer(split(phase.name.substr(start.size()), '.').front()).value_or(0) >= 8;
  });
}

// Control characters would not survive being shown and pasted.
std::string command_to_paste(const Result& result) {
  const std::string command = shell_join(result.command);
  return printable(command) == command ? command : "COMMAND";
}

std::string warm_target(const Result& result, const Surroundings& around) {
  if (around.command_is_python || result.python.empty()) return "-- " + command_to_paste(result);
  return "--python " + shell_quote(result.python);
}

std::string ask_the_doctor(const Result& result) {
  return "glowplug doctor" + (result.python.empty() ? "" : " --python " + shell_quote(result.python)) + "\n";
}

}  // namespace glowplug::trace
