#pragma once

#include "host/gpus.hpp"
#include "inspect/result.hpp"

// The GPUs and drivers to judge for, each capability once. Where no driver is known, it is the GPU's newest.
namespace glowplug::inspect {

// Each list is split at commas and semicolons, and at spaces if every word then names a GPU.
std::vector<Machine> named_machines(const Strings& lists, const std::optional<Driver>& driver);
std::vector<Machine> surveyed_machines(const GpuSurvey& survey, const std::optional<Driver>& driver);
std::vector<Machine> machine_of_each_generation(const std::optional<Driver>& driver);

}  // namespace glowplug::inspect
