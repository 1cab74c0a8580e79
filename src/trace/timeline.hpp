#pragma once

#include "trace/processes.hpp"

namespace glowplug::trace {

struct Timeline {
  std::vector<Phase> phases;
  std::vector<Stretch> stretches;
  std::vector<Sighting> sightings;
  std::map<std::string, SlowFile> disk_by_file;      // "" for pages of files that are not known
  std::map<std::string, double> seconds_by_package;  // imports, with their bytecode, libraries and disk waits
  DriverStart driver_start;
};

// Books each instant of the run to exactly one phase: that of the thread for which the command was waiting.
Timeline timeline_of(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                     const std::vector<Activity>& activities);

}  // namespace glowplug::trace
