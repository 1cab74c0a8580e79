#pragma once

#include <vector>

#include "binary/source.hpp"
#include "warm/warm.hpp"

// Processes that hand PTX to the driver. Threads of one process would not do: the driver compiles for one at a time.
namespace glowplug::warm {

struct Device {
  int ordinal = 0;
  int capability = 0;
};

struct VisibleGpus {
  std::string why_none;
  int cuda_version = 0;         // 13000 for 13.0
  std::vector<Device> devices;  // the first of each capability
};

// Asks the driver, in a child. Throws if it hangs or is broken.
VisibleGpus visible_gpus(const Environment& environment);

struct Job {
  std::string path;
  Extent extent;
  std::uint64_t ptx_bytes = 0;
  std::string failure;
  double seconds = 0;
};

// Works through the jobs in their order and fills in their results. Returns how many processes took part.
// They leave half of the GPU's free memory to others, and have gone when it returns or this process ends.
int run_compilers(std::vector<Job>& jobs, int ordinal, int most_processes, const Environment& environment,
                  const Progress& progress);

}  // namespace glowplug::warm
