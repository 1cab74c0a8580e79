#pragma once

#include <span>

#include "trace/surroundings.hpp"

namespace glowplug::trace {

// All the time that one row of the table has claimed.
struct Seen {
  const Result& result;
  const Surroundings& around;
  std::vector<const Sighting*> sightings;  // the longest first
  double seconds = 0;

  [[nodiscard]] const Phase& phase() const { return result.phases[sightings.front()->phase]; }
};

// What a sighting must show. Whatever is left empty does not matter.
struct Signs {
  std::vector<Awaited> waits;
  Strings calls;  // a function, or a module or package that has one, on its stack or its waiter's, or being imported
  bool (*also)(const Sighting&, const Result&) = nullptr;
};

struct Cure {
  const char* id;
  Signs signs;
  double least_s;
  const char* cause;  // follows the sentence on what was seen
  std::string fix;
  Severity severity = Severity::warning;
  // For a cure that depends on the machine or the run. It may change all of the finding, or return false to drop it.
  bool (*fit)(const Seen&, Finding&) = nullptr;
};

// Each sighting goes to the first row whose signs it shows.
std::span<const Cure> all_cures();

bool has_call(const PlaceRef& place, std::string_view name);

}  // namespace glowplug::trace
