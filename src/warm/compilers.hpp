#pragma once

#include <vector>

#include "binary/source.hpp"
#include "warm/devices.hpp"
#include "warm/warm.hpp"

// Processes that hand PTX to the driver. Threads of one process would not do: the driver compiles for one at a time.
namespace glowplug::warm {

struct Job {
  std::string path;
  Extent extent;
  std::uint64_t ptx_bytes = 0;
  std::string failure;
  double seconds = 0;
};

// Works through the jobs in their order and fills in their results. Returns how many processes took part.
// They leave half of the GPU's free memory to others, and have gone when it returns or this process ends.
int run_compilers(std::vector<Job>& jobs, const Device& device, int most_processes, const Environment& environment,
                  const Progress& progress);

}  // namespace glowplug::warm
