#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

// Holding the driver saves a fifth of a second even on a healthy machine.
constexpr double least_gain_seconds = 0.4;

std::optional<Skip> without_timing(const Facts& facts) {
  if (auto skip = without_driver(facts)) return skip;
  if (!facts.driver->start.started()) return Skip{facts.driver->start.description()};
  return std::nullopt;
}

Answer no_persistence(const Facts& facts) {
  if (const auto skip = without_driver(facts)) return *skip;
  const auto& [survey, start, held_seconds, single_gpu_seconds] = *facts.driver;
  if (const auto skip = without_survey(facts)) return *skip;
  const auto asleep = std::ranges::count(survey.gpus, false, &Gpu::persistent);
  if (asleep == 0) return {};
  Finding finding{
      .evidence = fmt::format("Persistence mode is off on {} of {} GPUs, so the driver starts them afresh for each "
                              "process: {}",
                              asleep, survey.gpus.size(), start.description()),
      .fix = "glowplug hold\n" + advice("For good, an administrator runs: systemctl enable --now nvidia-persistenced")};
  if (start.outcome == CudaStart::Outcome::timed_out) {
    finding.evidence += ".";
    return finding;
  }
  if (!held_seconds) return Skip{"cuInit could not be timed"};
  // Without a gain, something already keeps the driver open: a desktop, a job or a hold.
  if (start.seconds - *held_seconds < least_gain_seconds) return {};
  finding.evidence += fmt::format(", against {:.2f} s with the driver held open.", *held_seconds);
  finding.seconds = start.seconds - *held_seconds;
  return finding;
}

Answer many_gpus(const Facts& facts) {
  if (const auto skip = without_timing(facts)) return *skip;
  const CudaStart& start = facts.driver->start;
  const double single = facts.driver->single_gpu_seconds.value_or(start.seconds);
  const double gain = facts.driver->awake_seconds() - single;
  if (!facts.driver->single_gpu_seconds || gain < least_gain_seconds) return {};
  const bool is_restricted = facts.environment.get("CUDA_VISIBLE_DEVICES").has_value();
  // A program that uses them all has to pay this.
  return Finding{.severity = gain < 2 ? Severity::note : Severity::warning,
                 .evidence = fmt::format("cuInit takes {:.2f} s with {} GPUs visible, and {:.2f} s with one.",
                                         single + gain, start.visible_gpus, single),
                 .fix = advice("If the program uses one GPU:") +
                        (is_restricted ? "export CUDA_VISIBLE_DEVICES=\"${CUDA_VISIBLE_DEVICES%%,*}\"\n"
                                       : "export CUDA_VISIBLE_DEVICES=0\n"),
                 .seconds = gain};
}

// What neither of the above explains.
Answer slow_driver(const Facts& facts) {
  if (const auto skip = without_timing(facts)) return *skip;
  const DriverFacts& driver = *facts.driver;
  const double left = driver.single_gpu_seconds.value_or(driver.awake_seconds());
  if (left < 2) return {};
  if (driver.held_seconds.value_or(left) < left / 2) {
    return Finding{.evidence = fmt::format("{}, against {:.2f} s with the driver held open.",
                                           driver.start.description(), *driver.held_seconds),
                   .fix = "glowplug hold\n",
                   .seconds = driver.start.seconds - *driver.held_seconds};
  }
  return Finding{.evidence = fmt::format("cuInit takes {:.1f} s with one GPU that is already awake. A fraction of a "
                                         "second is usual.",
                                         left),
                 .fix = advice("See what it waits for:") + "glowplug trace " +
                        python_line(facts, "-c \"import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)\"") +
                        advice("If others are not affected, give their `doctor --json` to `doctor --compare`."),
                 .seconds = left};
}

}  // namespace

Checks driver_start_checks() {
  return {{"no-persistence", 7, no_persistence}, {"many-gpus", 6, many_gpus}, {"slow-driver", 0, slow_driver}};
}

}  // namespace glowplug::doctor
