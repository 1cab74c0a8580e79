#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

// On a shared filesystem the builder may be on another machine, where one file can take this long to compile.
constexpr double longest_silence_seconds = 1800;

Answer stale_build_lock(const Facts& facts) {
  Finding finding{.severity = Severity::note};
  Strings evidence;
  for (const BuildLock& lock : facts.build_locks) {
    if (lock.is_held) continue;
    const bool may_be_live = lock.is_remote && lock.idle_seconds < longest_silence_seconds;
    evidence.push_back(fmt::format("No process here holds {}, and its build last changed {:.0f} minutes ago.",
                                   lock.path.native(), lock.idle_seconds / 60));
    if (may_be_live) finding.fix += advice("If no other machine is building it:");
    if (!may_be_live) finding.severity = Severity::error;
    finding.fix += fmt::format("rm {}\n", quoted_path(lock.path));
  }
  if (evidence.empty()) return {};
  finding.evidence = first_few(evidence) + "\nA program that loads that extension waits for the lock for ever.";
  return finding;
}

}  // namespace

Checks stale_build_lock_checks() {
  return {{"stale-build-lock", 6, stale_build_lock}};
}

}  // namespace glowplug::doctor
