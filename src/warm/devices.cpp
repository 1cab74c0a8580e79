#include "warm/devices.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace glowplug::warm {

VisibleGpus visible_gpus(const CudaStart& start) {
  constexpr int stub_library = 34;
  constexpr int no_gpu = 100;
  if (start.outcome == CudaStart::Outcome::no_library || start.error == stub_library || start.error == no_gpu) {
    return {.why_none = start.description()};
  }
  if (!start.started()) {
    throw Error(start.description() + ". `glowplug doctor` looks for the cause.", exit_status::finding);
  }
  VisibleGpus gpus{.cuda_version = start.cuda_version};
  for (int ordinal = 0; ordinal < std::min<int>(start.visible_gpus, start.capabilities.size()); ++ordinal) {
    const int capability = start.capabilities[ordinal];
    if (std::ranges::count(gpus.devices, capability, &Device::capability) == 0) {
      gpus.devices.push_back({ordinal, capability});
    }
  }
  // Driver 580 has been seen to compile a "library" as it is loaded, under the same name in its cache, with no context
  // and so with next to no GPU memory. A library belongs to no one GPU, so they must all be alike.
  constexpr int oldest_known_to_do_without = 13000;
  if (gpus.devices.size() == 1) gpus.devices.front().needs_context = start.cuda_version < oldest_known_to_do_without;
  return gpus;
}

}  // namespace glowplug::warm
