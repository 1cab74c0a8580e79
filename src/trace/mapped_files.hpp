#pragma once

#include <map>
#include <string>

#include "trace/process_files.hpp"

namespace glowplug::trace {

// /proc does not tell the address of a page fault. But the file that is being faulted in is the one of which ever more
// is resident.
class MappedFiles {
 public:
  // For a process that is asleep in a page fault. Empty until it is known.
  std::string growing_in(int pid, double now_s);

 private:
  struct Survey {
    double time_s = -1;
    std::map<std::string, long> resident_kib;
    std::string growing;
  };
  std::map<int, Survey> surveys_;
  Ration ration_{0.05};
};

}  // namespace glowplug::trace
