#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

// The bus does not show the GPU there, so a missing driver may be a missing GPU.
Finding no_driver_on_wsl(const Facts& facts, bool has_library) {
  return {.severity = has_library ? Severity::error : Severity::note,
          .evidence = facts.driver->start.description() + ". On WSL the driver is that of Windows.",
          .fix = restart_wsl_driver()};
}

Answer no_driver(const Facts& facts) {
  if (!facts.driver) return *without_driver(facts);
  const DriverFacts& driver = *facts.driver;
  const bool has_library = driver.start.outcome != CudaStart::Outcome::no_library;
  if (facts.kernel.is_wsl() && start_failed_with(facts, {3, 304, 999})) return no_driver_on_wsl(facts, true);
  if (has_library && driver.start.error != 100)
    return driver.start.started() ? Answer() : Skip{driver.start.description()};
  const KernelFacts& kernel = facts.kernel;
  if (has_library && !driver.survey.gpus.empty()) {
    const auto list = facts.environment.get("CUDA_VISIBLE_DEVICES");
    if (!list || !(list->empty() || list->starts_with('-'))) return {};
    return Finding{.severity = Severity::note,
                   .evidence = "CUDA_VISIBLE_DEVICES hides every GPU, so there is nothing to start.",
                   .fix = "unset CUDA_VISIBLE_DEVICES\n"};
  }
  if (kernel.is_wsl() && !facts.limits.in_container) return no_driver_on_wsl(facts, has_library);
  const std::string state =
      has_library ? "The driver offers no GPU" : "The NVIDIA driver's libcuda.so.1 is not installed";
  if (kernel.pci_gpus.empty() && kernel.module_version.empty()) {
    return Finding{.severity = Severity::note,
                   .evidence = state + ", and no NVIDIA GPU is on the bus. There is nothing to start.",
                   .fix = advice("To ask about another machine: glowplug doctor --gpu A100 --driver 550")};
  }
  // A container or a job sees the host's bus even if it was given no GPU.
  if (facts.limits.in_container || (has_library && !kernel.module_version.empty())) {
    return Finding{.severity = Severity::note,
                   .evidence = state + " here, though the host has one. This container or job was given none.",
                   .fix = advice("Ask for one: `docker run --gpus all`, `apptainer run --nv` or `srun --gpus 1`.")};
  }
  const bool has_nouveau = std::ranges::count(kernel.pci_gpus, "nouveau", &KernelFacts::PciGpu::driver) > 0;
  return Finding{
      .severity = Severity::error,
      .evidence = fmt::format("{}, though this machine has an NVIDIA GPU.{}{}", state,
                              kernel.module_version.empty() ? " The nvidia kernel module is not loaded." : "",
                              has_nouveau ? " nouveau, which has no CUDA, drives it." : ""),
      .fix = has_library ? advice("After a kernel upgrade the module must be built again.") +
                               "sudo dkms autoinstall; sudo modprobe nvidia\n"
                         : advice("Install your distribution's NVIDIA driver, and restart."),
      .needs_administrator = true};
}

Answer cpu_only_build(const Facts& facts) {
  if (!facts.torch) return Skip{"no build of torch was found"};
  if (!facts.torch->is_cpu_only) return {};
  const Copy& torch = facts.packages.front().imported;
  const bool has_gpu = !facts.target.gpus.empty();
  return Finding{
      .severity = has_gpu ? Severity::warning : Severity::note,
      .evidence = fmt::format("torch {} in {} is built without CUDA, so it cannot use {}.", torch.version,
                              torch.path.native(), has_gpu ? gpu_text(facts.target.gpus.front()) : "a GPU"),
      .fix = has_gpu ? install_suitable_torch(facts) : advice("On a machine with no GPU, this is as it should be.")};
}

}  // namespace

Checks nothing_to_start_checks() {
  return {{"no-driver", 0, no_driver}, {"cpu-only-build", 0, cpu_only_build}};
}

}  // namespace glowplug::doctor
