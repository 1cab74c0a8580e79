#include "inspect/machines.hpp"

#include <algorithm>

#include "binary/gpu_names.hpp"

namespace glowplug::inspect {
namespace {

void add(std::vector<Machine>& machines, int capability, const std::string& name, const std::optional<Driver>& driver) {
  const auto same = [&](const Machine& machine) { return machine.target.capability == capability; };
  if (std::ranges::any_of(machines, same)) return;
  machines.push_back({{capability, driver.value_or(newest_driver_for(capability))}, name});
}

}  // namespace

std::vector<Machine> named_machines(const Strings& lists, const std::optional<Driver>& driver) {
  std::vector<Machine> machines;
  for (const std::string& list : lists) {
    for (const std::string& name : gpus_in(list)) {
      add(machines, parse_gpu(name), parse_capability(name) ? "" : name, driver);
    }
  }
  if (machines.empty()) throw Error("--gpu names no GPU. Give one such as sm_86, 8.6 or A40");
  return machines;
}

std::vector<Machine> surveyed_machines(const GpuSurvey& survey, const std::optional<Driver>& driver) {
  std::vector<Machine> machines;
  for (const Gpu& gpu : survey.gpus) {
    // NVML tells the capability only from driver 384 on.
    if (gpu.capability == 0 && !names_a_gpu(gpu.name)) continue;
    add(machines, gpu.capability != 0 ? gpu.capability : parse_gpu(gpu.name), gpu.name,
        driver ? *driver : parse_driver(survey.driver_version));
  }
  return machines;
}

std::vector<Machine> machine_of_each_generation(const std::optional<Driver>& driver) {
  std::vector<Machine> machines;
  for (const int capability : {37, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120}) add(machines, capability, "", driver);
  return machines;
}

}  // namespace glowplug::inspect
