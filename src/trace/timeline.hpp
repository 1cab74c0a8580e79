#pragma once

#include "trace/processes.hpp"

namespace glowplug::trace {

struct Timeline {
  std::vector<Phase> phases;
  std::vector<Stretch> stretches;
  std::map<std::string, double> disk_seconds_by_file;  // "" for pages of files that are not known
  std::map<std::string, double> seconds_by_package;    // imports, with their bytecode, libraries and disk waits
  DriverStart driver_start;
};

// Books each instant of the run to exactly one phase: that of the thread for which the command was waiting.
//
// That is the first process's main thread for as long as it is awake, or asleep on the disk or the driver. When a main
// thread sleeps on anything else, the other threads of its process and its child processes come into question too, and
// the kind of highest rank wins. So work in the background is never charged while the program makes progress.
Timeline timeline_of(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                     const std::vector<Activity>& activities);

}  // namespace glowplug::trace
