#include <algorithm>
#include <array>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

using Outcome = CudaStart::Outcome;

Finding for_administrator(Severity severity, const std::string& evidence) {
  return {.severity = severity,
          .evidence = evidence,
          .fix = "sudo dmesg | grep -i nvrm\n" +
                 advice("A restart clears most faults. One that returns is the hardware's."),
          .needs_administrator = true};
}

std::optional<Finding> lost(const Facts& facts) {
  Strings evidence;
  for (const auto& gpu : facts.kernel.pci_gpus) {
    if (!gpu.responds) evidence.push_back(fmt::format("The GPU at {} has fallen off the bus.", gpu.address));
  }
  if (const int count = facts.driver->survey.lost_gpus; count > 0) {
    evidence.push_back(fmt::format("The driver cannot reach {} of the GPUs that it counts.", count));
  }
  if (evidence.empty()) return std::nullopt;
  return for_administrator(facts.driver->start.started() ? Severity::warning : Severity::error, first_few(evidence));
}

std::optional<Finding> named_but_gone(const Facts& facts) {
  const std::vector<Gpu>& gpus = facts.driver->survey.gpus;
  const auto list = facts.environment.get("CUDA_VISIBLE_DEVICES");
  if (!list || gpus.empty()) return std::nullopt;
  Strings present;
  for (const auto& part : split(*list, ',')) {
    const std::string entry(trim(part));
    const auto index = parse_integer(entry);
    // An empty entry or -1 ends the list on purpose. MIG instances are not in the survey.
    if (entry.empty() || index.value_or(0) < 0 || entry.starts_with("MIG-")) break;
    const auto has_uuid = [&](const Gpu& gpu) { return lowercase(gpu.uuid).starts_with(lowercase(entry)); };
    if (index ? *index < std::ssize(gpus) : std::ranges::any_of(gpus, has_uuid)) {
      present.push_back(index ? entry
                              : fmt::format("$(printenv CUDA_VISIBLE_DEVICES | cut -d, -f{})", present.size() + 1));
      continue;
    }
    if (facts.driver->start.visible_gpus > std::ssize(present)) break;
    return Finding{.severity = present.empty() ? Severity::error : Severity::warning,
                   .evidence = fmt::format("Entry {} of CUDA_VISIBLE_DEVICES{} names none of this machine's {} GPUs. "
                                           "CUDA ignores the list from there on.",
                                           present.size() + 1, index ? ", " + entry + "," : "", gpus.size()),
                   .fix = present.empty() ? "unset CUDA_VISIBLE_DEVICES\n"
                                          : fmt::format("export CUDA_VISIBLE_DEVICES=\"{}\"\n", join(present, ","))};
  }
  return std::nullopt;
}

std::optional<Finding> failing(const Facts& facts) {
  const DriverFacts& driver = *facts.driver;
  const bool has_own_check =
      start_failed_with(facts, {3, 34, 102, 304, 802, 803, 804, 805, 806, 807, 808, 809, 810, 999});
  const bool is_idle =
      driver.start.error == 100 && (driver.survey.gpus.empty() || facts.environment.get("CUDA_VISIBLE_DEVICES"));
  if (driver.start.started() || driver.start.outcome == Outcome::timed_out || has_own_check || is_idle)
    return std::nullopt;
  return for_administrator(Severity::error, driver.start.description() + ".");
}

std::optional<Finding> logged(const Facts& facts) {
  // Memory, bus, link and firmware faults. The other codes mostly follow from bugs in programs.
  constexpr std::array hardware_faults{48, 62, 64, 74, 79, 95, 119, 120, 140};
  const auto xid = std::ranges::find_first_of(facts.kernel.xids, hardware_faults);
  if (xid == facts.kernel.xids.end()) return std::nullopt;
  return for_administrator(Severity::warning, fmt::format("The kernel's log has Xid {}, a fault of a GPU.", *xid));
}

Answer gpu_unhealthy(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  std::optional<Finding> gravest;
  for (const auto fault : {lost, named_but_gone, failing, logged}) {
    const auto finding = fault(facts);
    if (finding && gravest) gravest->evidence += "\n" + finding->evidence;
    if (finding && gravest) gravest->severity = std::min(gravest->severity, finding->severity);
    if (!gravest) gravest = finding;
  }
  if (gravest) return *gravest;
  return without_survey(facts).value_or(Skip());
}

Answer driver_hung(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const DriverFacts& driver = *facts.driver;
  if (driver.start.outcome != Outcome::timed_out) return {};
  Finding finding = for_administrator(
      Severity::error, fmt::format("The driver is hung or very slow: {}.",
                                   driver.survey.timed_out ? driver.survey.failure : driver.start.description()));
  finding.fix =
      advice("Tell slow from hung:") + "glowplug doctor --timeout 5m\n" + advice("If it is hung:") + finding.fix;
  return finding;
}

}  // namespace

Checks gpu_unhealthy_checks() {
  return {{"gpu-unhealthy", 3, gpu_unhealthy}, {"driver-hung", 0, driver_hung}};
}

}  // namespace glowplug::doctor
