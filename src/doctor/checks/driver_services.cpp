#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

Answer uvm_missing(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const CudaStart& start = facts.driver->start;
  // cuInit loads the module itself where it is allowed to, so only a failure tells.
  if (start.started()) return {};
  if (facts.kernel.is_wsl()) return Skip{"WSL has no NVIDIA kernel modules"};
  if (!start_failed_with(facts, {3, 304, 999})) return Skip{start.description()};
  const auto error = [&](const char* cause, const std::string& fix) {
    return Finding{.severity = Severity::error,
                   .evidence = fmt::format("{}. {}", start.description(), cause),
                   .fix = fix,
                   .needs_administrator = true};
  };
  const std::string create_device = "sudo nvidia-modprobe -u -c 0\n";
  if (!facts.kernel.has_uvm_module) {
    return error("The kernel module nvidia_uvm is not loaded.", "sudo modprobe nvidia_uvm\n" + create_device);
  }
  if (!facts.kernel.can_open_uvm) {
    return error("/dev/nvidia-uvm is missing or closed to this user.",
                 create_device + advice("Run that on the host. A container must then be started again."));
  }
  return error(
      "nvidia_uvm is loaded, but is known to break in this way when a machine resumes from sleep.",
      advice("End the programs that use the GPU, then:") + "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm\n");
}

Answer fabric_manager(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const CudaStart& start = facts.driver->start;
  const KernelFacts& kernel = facts.kernel;
  if (start.started()) return {};
  const bool is_absent = kernel.nvswitches > 0 && !kernel.runs_fabric_manager && !facts.limits.in_container;
  if (start.error != 802 && (!is_absent || start.outcome != CudaStart::Outcome::timed_out)) {
    return Skip{start.description()};
  }
  return Finding{
      .severity = Severity::error,
      .evidence = fmt::format("{}. {} NVSwitch devices are on the bus, and {}.", start.description(), kernel.nvswitches,
                              kernel.runs_fabric_manager ? "the fabric manager runs but has not set them up"
                                                         : "no fabric manager can be seen"),
      .fix = advice("Its version must be the driver's own.") +
             "sudo systemctl enable nvidia-fabricmanager && sudo systemctl restart nvidia-fabricmanager\n",
      .needs_administrator = true};
}

Answer mps(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const CudaStart& start = facts.driver->start;
  const KernelFacts& kernel = facts.kernel;
  const bool has_socket = !kernel.mps_control.empty();
  const bool fails = start_failed_with(facts, {805, 806, 807, 808, 809, 810}) ||
                     (has_socket && start.outcome == CudaStart::Outcome::timed_out);
  if (!fails && (!has_socket || (kernel.runs_mps && !kernel.mps_is_foreign))) return {};
  std::string evidence = start.description() + ".";
  if (has_socket) {
    evidence += fmt::format(" CUDA turns to the MPS daemon at {}{}{}.", kernel.mps_control.native(),
                            kernel.mps_is_foreign ? ", which belongs to another user" : "",
                            kernel.runs_mps ? "" : ", and no such daemon can be seen");
  }
  // A cluster's daemon rightly belongs to root, and cannot be seen from a container.
  const Severity unless_failing = start.seconds > 3 ? Severity::warning : Severity::note;
  return Finding{.severity = fails ? Severity::error : unless_failing,
                 .evidence = evidence,
                 .fix = advice("Do without MPS:") + "export CUDA_MPS_PIPE_DIRECTORY=\"$(mktemp -d)\"\n"};
}

}  // namespace

Checks driver_services_checks() {
  return {{"uvm-missing", 7, uvm_missing}, {"fabric-manager", 3, fabric_manager}, {"mps", 3, mps}};
}

}  // namespace glowplug::doctor
