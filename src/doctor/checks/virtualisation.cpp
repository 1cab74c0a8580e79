#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

Answer vgpu_licence(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const DriverFacts& driver = *facts.driver;
  const auto gpu = std::ranges::find(driver.survey.gpus, true, &Gpu::unlicensed);
  const bool is_refused = start_failed_with(facts, {102});
  if (gpu == driver.survey.gpus.end() && !is_refused) {
    return without_survey(facts).value_or(Skip());
  }
  return Finding{.severity = is_refused ? Severity::error : Severity::warning,
                 .evidence = is_refused ? driver.start.description() + "."
                                        : gpu->name + " is a virtual GPU with no licence, so the driver throttles it.",
                 .fix = advice("Put the licence server's token in /etc/nvidia/ClientConfigToken, then:") +
                        "sudo systemctl restart nvidia-gridd\n",
                 .needs_administrator = true};
}

// Both are chosen for security and cost only programs that pin much memory, so they are notes.
Answer iommu(const Facts& facts) {
  if (!facts.driver) return *without_driver(facts);
  const auto& gpus = facts.kernel.pci_gpus;
  if (gpus.empty()) return Skip{"no NVIDIA GPU can be seen on the PCI bus"};
  if (facts.kernel.encrypts_memory) {
    return Finding{.severity = Severity::note,
                   .evidence = "This machine's memory is encrypted, which slows the pinning of memory for the GPU.",
                   .fix = advice("Pin less (pin_memory=False), or use a machine that is not confidential."),
                   .needs_administrator = true};
  }
  const auto gpu = std::ranges::find_if(gpus, [](const auto& each) { return each.iommu.starts_with("DMA"); });
  if (gpu == gpus.end()) return {};
  return Finding{.severity = Severity::note,
                 .evidence = fmt::format("An IOMMU translates addresses for the GPU at {} (mode {}), which slows the "
                                         "pinning of memory.",
                                         gpu->address, gpu->iommu),
                 .fix = advice("Add iommu=pt to the kernel's command line, and restart."),
                 .needs_administrator = true};
}

}  // namespace

Checks virtualisation_checks() {
  return {{"vgpu-licence", 4, vgpu_licence}, {"iommu", 2, iommu}};
}

}  // namespace glowplug::doctor
