#pragma once

#include <span>
#include <string_view>

// Which GPU has which compute capability. Lists are parted by commas.
namespace glowplug {

struct GpuSeries {
  int capability;
  std::string_view series;  // what people may leave out of the name
  std::string_view models;  // a name that stands under two capabilities is ambiguous
};
std::span<const GpuSeries> gpu_series();

struct CloudMachines {
  int capability;
  std::string_view prefixes;  // of the names of instance types
};
std::span<const CloudMachines> cloud_machines();

// "Ampere"; empty if unknown.
std::string_view generation_of(int capability);

}  // namespace glowplug
