#include "trace/rules/rules.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace glowplug::trace {
namespace {

// Control characters would not survive being shown and pasted.
std::string command_to_paste(const Result& result) {
  const std::string command = shell_join(result.command);
  return printable(command) == command ? command : "COMMAND";
}

}  // namespace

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

bool has_python_since(const Result& result, int minor) {
  return std::ranges::any_of(result.phases, [&](const Phase& phase) {
    constexpr std::string_view start = "Python 3.";
    return phase.kind == Kind::interpreter && phase.name.starts_with(start) &&
           parse_integer(split(phase.name.substr(start.size()), '.').front()).value_or(0) >= minor;
  });
}

bool has_recent_python(const Result& result) {
  return has_python_since(result, 8);
}

std::string offer_run(const Result& result, std::string_view purpose) {
  const bool is_under_run = std::ranges::any_of(result.activities, [](const Activity& stage) {
    return stage.kind == Kind::library && stage.name == "glowplug" && stage.detail.empty();
  });
  if (is_under_run || !has_recent_python(result)) return "";
  return advice(purpose) + "glowplug run -- " + command_to_paste(result) + "\n";
}

std::string warm_target(const Result& result, const Surroundings& around) {
  if (around.command_is_python || result.python.empty()) return "-- " + command_to_paste(result);
  return "--python " + shell_quote(result.python);
}

std::string ask_the_doctor(const Result& result, const Surroundings& around, std::string_view purpose) {
  if (around.is_for_doctor) return "";
  return advice(purpose) + "glowplug doctor" +
         (result.python.empty() ? "" : " --python " + shell_quote(result.python)) + "\n";
}

std::string how_it_is_lost(const CachePlace& place) {
  if (place.folder.empty()) return "";
  if (!place.is_writable) return "cannot be written";
  if (place.is_ephemeral) return "is lost with this container";
  return place.has_entries ? "" : "did not outlast the run";
}

std::string keep_cache(const Surroundings& around, const std::string& variable, std::string_view name) {
  if (!around.spare_place.is_good()) return advice("Set " + variable + " to a folder on a volume.");
  return move_cache(around.spare_place, variable, name);
}

}  // namespace glowplug::trace
