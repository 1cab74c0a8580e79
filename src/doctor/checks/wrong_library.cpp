#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

std::optional<Finding> stub(const Facts& facts) {
  const ChosenLibrary& libcuda = facts.libraries.libcuda;
  if (!start_failed_with(facts, {34}) && libcuda.real.parent_path().filename() != "stubs") return std::nullopt;
  return Finding{.severity = Severity::error,
                 .evidence = fmt::format("The loader picks {} as the driver. It is the toolkit's stub, which is for "
                                         "linking only and fails with error 34.",
                                         libcuda.path.native()),
                 .fix = libcuda.through
                            ? remove_override(*libcuda.through)
                            : advice("Take that folder out of /etc/ld.so.conf.d, then:") + "sudo ldconfig\n",
                 .needs_administrator = !libcuda.through};
}

std::optional<Finding> mismatched_driver(const Facts& facts) {
  constexpr int nvml_version_mismatch = 18;
  const bool cuda_refuses = start_failed_with(facts, {803, 804});
  const bool nvml_refuses = facts.driver && facts.driver->survey.start_error == nvml_version_mismatch;
  if (!cuda_refuses && !nvml_refuses) return std::nullopt;
  const ChosenLibrary& libcuda = facts.libraries.libcuda;
  const std::string& module = facts.kernel.module_version;
  const bool is_users = cuda_refuses && libcuda.through;
  return Finding{
      .severity = facts.driver->start.started() ? Severity::warning : Severity::error,
      .evidence = fmt::format("The driver's libraries do not match its kernel module{}: {}. The loader picks {}.",
                              module.empty() ? "" : ", which is " + module,
                              cuda_refuses ? facts.driver->start.description() : facts.driver->survey.failure,
                              libcuda.real.native()),
      .fix = is_users ? remove_override(*libcuda.through)
             : facts.kernel.is_wsl()
                 ? restart_wsl_driver()
                 : advice("After a driver upgrade, the old module stays loaded until:") + "sudo reboot\n",
      .needs_administrator = !is_users};
}

std::optional<Finding> displaced(const Facts& facts) {
  Strings evidence;
  std::string fix;
  for (const ChosenLibrary& library : facts.libraries.cuda) {
    if (!library.through || library.displaced.empty()) continue;
    evidence.push_back(fmt::format("{} makes the loader pick {} over the install's own {}.", library.through->variable,
                                   library.path.native(), library.displaced.native()));
    if (const std::string line = remove_override(*library.through); !contains(fix, line)) fix += line;
  }
  if (evidence.empty()) return std::nullopt;
  return Finding{.evidence = first_few(evidence), .fix = fix};
}

std::optional<Finding> other_version(const Facts& facts) {
  if (!facts.torch) return std::nullopt;
  Finding finding{.severity = Severity::note};
  Strings evidence;
  Strings wanted;
  for (const Pin& pin : facts.torch->pins) {
    if (pin.installed.empty() || pin.installed == pin.wanted) continue;
    if (release_of(pin.installed) < release_of(pin.wanted)) finding.severity = Severity::warning;
    evidence.push_back(
        fmt::format("torch is built against {} {}, and {} is installed.", pin.name, pin.wanted, pin.installed));
    wanted.push_back(pin.name + "==" + pin.wanted);
  }
  if (evidence.empty()) return std::nullopt;
  finding.evidence = first_few(evidence);
  finding.fix = python_line(facts, "-m pip install --no-deps " + shell_join(wanted));
  return finding;
}

// The gravest alone, since its fix often cures the rest.
Answer wrong_library(const Facts& facts) {
  for (const auto fault : {stub, mismatched_driver, displaced, other_version}) {
    if (const auto finding = fault(facts)) return *finding;
  }
  if (facts.libraries.cuda.empty() && facts.libraries.libcuda.path.empty()) return Skip{"no CUDA library would load"};
  return {};
}

Answer missing_library(const Facts& facts) {
  if (!facts.python && !facts.run) return Skip{"no program was examined"};
  if (facts.libraries.missing.empty()) return {};
  Strings evidence;
  for (const ChosenLibrary& library : facts.libraries.missing) {
    evidence.push_back(fmt::format("{} needs {}, which the loader does not find.", library.needed_by, library.name));
  }
  Strings absent;
  for (const Pin& pin : facts.torch.value_or(TorchBuild()).pins) {
    if (pin.installed.empty()) absent.push_back(pin.name + "==" + pin.wanted);
  }
  return Finding{.severity = Severity::error,
                 .evidence = first_few(evidence),
                 .fix = absent.empty()
                            ? advice("Add its folder to LD_LIBRARY_PATH. On a cluster, `module load cuda` may.")
                            : python_line(facts, "-m pip install " + shell_join(absent))};
}

}  // namespace

Checks wrong_library_checks() {
  return {{"wrong-library", 9, wrong_library}, {"missing-library", 1, missing_library}};
}

}  // namespace glowplug::doctor
