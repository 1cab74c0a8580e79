// Holds what was seen against the table of cures.
#include <fmt/format.h>

#include <algorithm>

#include "trace/activities.hpp"
#include "trace/kinds.hpp"
#include "trace/rules/cures.hpp"
#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

bool is_within(std::string_view function, std::string_view name) {
  return function.starts_with(name) && (function.size() == name.size() || function[name.size()] == '.');
}

bool shows(const Signs& signs, const Sighting& sighting, const Result& result) {
  const Phase& phase = result.phases[sighting.phase];
  if (!signs.waits.empty() && std::ranges::count(signs.waits, phase.wait.on) == 0) return false;
  const auto is_on_stack = [&](const std::string& name) {
    return sighting.package == name || has_call(sighting.place, name) || has_call(sighting.waiter, name);
  };
  if (!signs.calls.empty() && std::ranges::none_of(signs.calls, is_on_stack)) return false;
  return signs.also == nullptr || signs.also(sighting, result);
}

// The function that the row knows, or else the innermost of a package.
std::string function_behind(const Cure& cure, const Sighting& sighting, const Phase& phase) {
  for (const PlaceRef& place : {sighting.place, sighting.waiter}) {
    if (!place) continue;
    for (const Call& call : place->calls) {
      if (std::ranges::any_of(cure.signs.calls, [&](const auto& name) { return is_within(call.function, name); })) {
        return call.qualified;
      }
    }
  }
  return phase.function;
}

// "It waited 4.0 s for TCP connection to 10.0.0.1:443, in requests.get (train.py:3)."
std::string what_was_seen(const Cure& cure, const Seen& seen) {
  std::vector<std::pair<const Sighting*, double>> phases;
  for (const Sighting* sighting : seen.sightings) {
    const auto same = std::ranges::find(phases, sighting->phase, [](const auto& each) { return each.first->phase; });
    (same != phases.end() ? *same : phases.emplace_back(sighting, 0)).second += sighting->seconds;
  }
  std::ranges::stable_sort(phases, std::greater(), [](const auto& each) { return each.second; });
  const bool is_wait = !cure.signs.waits.empty();
  if (!is_wait) phases = {{phases.front().first, seen.seconds}};
  Strings sentences;
  for (const auto& [sighting, seconds] : phases) {
    if (sentences.size() == 3 || (!sentences.empty() && seconds < seen.seconds / 10)) break;
    const Phase& phase = seen.result.phases[sighting->phase];
    std::string text = fmt::format("{:.1f} s", seconds);
    if (!sighting->package.empty() && sighting->package != standard_library)
      text += " of importing " + sighting->package;
    text += is_wait ? " went on waiting: " + phase.name : " went on work";
    if (const std::string function = function_behind(cure, *sighting, phase); !function.empty()) {
      text += (is_wait ? ", in " : " in ") + function;
    }
    sentences.push_back(text + (phase.where.empty() ? "." : " (" + phase.where + ")."));
  }
  return join(sentences, " ");
}

}  // namespace

bool has_call(const PlaceRef& place, std::string_view name) {
  return place && std::ranges::any_of(place->calls, [&](const Call& call) { return is_within(call.function, name); });
}

Findings known_cures(const Result& result, const Surroundings& around) {
  const std::span<const Cure> cures = all_cures();
  std::vector<Seen> claims(cures.size(), {result, around});
  for (const Sighting& sighting : result.sightings) {
    const auto cure =
        std::ranges::find_if(cures, [&](const Cure& each) { return shows(each.signs, sighting, result); });
    if (cure == cures.end()) continue;
    Seen& seen = claims[cure - cures.begin()];
    seen.sightings.push_back(&sighting);
    seen.seconds += sighting.seconds;
  }
  Findings findings;
  for (std::size_t row = 0; row < cures.size(); ++row) {
    const Cure& cure = cures[row];
    Seen& seen = claims[row];
    if (seen.seconds < cure.least_s) continue;
    std::ranges::stable_sort(seen.sightings, std::greater(), &Sighting::seconds);
    Finding finding{cure.id, cure.severity, std::string(trim(what_was_seen(cure, seen) + " " + cure.cause)), cure.fix,
                    seen.seconds};
    if (cure.fit == nullptr || cure.fit(seen, finding)) findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace glowplug::trace
