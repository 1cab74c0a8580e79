#pragma once

#include <vector>

#include "host/cuda_start.hpp"

namespace glowplug::warm {

// A GPU to compile for.
struct Device {
  int ordinal = 0;
  int capability = 0;
  bool needs_context = true;
};

struct VisibleGpus {
  std::string why_none;
  int cuda_version = 0;         // 13000 for 13.0
  std::vector<Device> devices;  // the first of each capability
};

// Throws if the driver hung or is broken.
VisibleGpus visible_gpus(const CudaStart& start);

}  // namespace glowplug::warm
