#include "inspect/rebuild.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace glowplug::inspect {
namespace {

// One end of the range of toolkits that will do.
struct Bound {
  Version version;
  std::string reason;
};

// From CUDA 11 on a driver runs every toolkit of its major version.
constexpr int any_minor = 99;

std::string text_of(Version version) {
  return version.minor_part == any_minor ? fmt::format("{}.x", version.major_part) : version.text();
}

Bound oldest_toolkit(const std::vector<Machine>& machines) {
  Bound bound;
  for (const Machine& machine : machines) {
    const Version first = first_toolkit_for(machine.target.capability);
    if (first <= bound.version) continue;
    bound = {first, fmt::format("{} needs CUDA {} or later", Arch{machine.target.capability}.name(), first.text())};
  }
  return bound;
}

Bound newest_toolkit(const std::vector<Machine>& machines) {
  Bound bound;
  const auto lower_to = [&](Version version, const std::string& reason) {
    if (version && (!bound.version || version < bound.version)) bound = {version, reason + text_of(version)};
  };
  for (const auto& [target, name] : machines) {
    lower_to(last_toolkit_for(target.capability), Arch{target.capability}.name() + " is supported up to CUDA ");
    if (!target.driver.ptx_isa) continue;
    const Version cuda = target.driver.cuda;
    lower_to(cuda.major_part >= 11 ? Version{cuda.major_part, any_minor} : cuda,
             fmt::format("driver {} runs CUDA up to ", target.driver.name));
  }
  return bound;
}

std::string toolkit_advice(const std::vector<Machine>& machines, const std::set<Version>& used) {
  const Bound oldest = oldest_toolkit(machines);
  const Bound newest = newest_toolkit(machines);
  std::string range = "CUDA " + oldest.version.text();
  if (!newest.version) range += " or later";
  if (newest.version > oldest.version) range += " to " + text_of(newest.version);
  if (newest.version && newest.version < oldest.version) {
    return fmt::format("No one toolkit will do: {}, but {}.", oldest.reason, newest.reason);
  }
  const auto change = [&](Version built_with, const Bound& bound) {
    return fmt::format("First change the toolkit: this was built with CUDA {}, but {}. Use {}.", built_with.text(),
                       bound.reason, range);
  };
  if (!used.empty() && *used.begin() < oldest.version) return change(*used.begin(), oldest);
  if (!used.empty() && newest.version && *used.rbegin() > newest.version) return change(*used.rbegin(), newest);
  return oldest.version && (used.empty() || newest.version) ? fmt::format("Use {}.", range) : "";
}

// What a driver must be for the files to run as they are, if the driver is all that stops them.
std::string driver_advice(const Result& result, std::size_t index) {
  const Target& target = result.machines[index].target;
  std::string needed;
  for (const FileResult& file : result.files) {
    const Judgement& judgement = file.judgements[index];
    if (file.is_optional || judgement.verdict != Verdict::fails) continue;
    if (judgement.least_driver.empty()) return "";
    if (leading_version(judgement.least_driver) > leading_version(needed)) needed = judgement.least_driver;
  }
  if (leading_version(needed).major_part < target.driver.branch) return "";
  return fmt::format("Driver {} or later runs it on {} as it is.", needed, Arch{target.capability}.name());
}

}  // namespace

std::optional<Rebuild> rebuild_for(const Result& result) {
  if (std::ranges::max(result.verdicts) < Verdict::jit) return std::nullopt;
  std::set<Version> used;
  for (const FileResult& file : result.files) {
    const bool is_at_fault = std::ranges::max(file.judgements, {}, &Judgement::verdict).verdict >= Verdict::jit;
    if (is_at_fault && !file.is_optional && file.toolkit) used.insert(file.toolkit);
  }
  Rebuild rebuild{.advice = {toolkit_advice(result.machines, used)}};
  std::set<int> capabilities;
  for (std::size_t index = 0; index < result.machines.size(); ++index) {
    capabilities.insert(result.machines[index].target.capability);
    rebuild.advice.push_back(driver_advice(result, index));
  }
  std::erase(rebuild.advice, "");

  // PTX for the newest lets later GPUs run it at all.
  Strings torch;
  Strings cmake;
  Strings gencode;
  for (const int capability : capabilities) {
    const bool is_newest = capability == *capabilities.rbegin();
    torch.push_back(dotted(capability) + (is_newest ? "+PTX" : ""));
    cmake.push_back(std::to_string(capability) + (is_newest ? "" : "-real"));
    gencode.push_back(fmt::format("-gencode arch=compute_{0},code=sm_{0}", capability));
    if (is_newest) gencode.push_back(fmt::format("-gencode arch=compute_{0},code=compute_{0}", capability));
  }
  rebuild.torch_cuda_arch_list = join(torch, ";");
  rebuild.cmake_cuda_architectures = join(cmake, ";");
  rebuild.gencode = join(gencode, " ");
  return rebuild;
}

}  // namespace glowplug::inspect
