#include "trace/diagnosis.hpp"

#include <algorithm>

#include "trace/rules/rules.hpp"

namespace glowplug::trace {

namespace {

// An id stands once in a report, with all of its evidence.
void add_finding(Findings& findings, Finding finding) {
  const auto same = std::ranges::find(findings, finding.id, &Finding::id);
  if (same == findings.end()) {
    findings.push_back(std::move(finding));
    return;
  }
  if (finding.seconds > same->seconds && finding.severity <= same->severity) std::swap(finding, *same);
  same->evidence += "\n" + finding.evidence;
  same->severity = std::min(same->severity, finding.severity);
  if (!contains(same->fix, finding.fix)) same->fix += finding.fix;
  if (finding.seconds) same->seconds = same->seconds.value_or(0) + *finding.seconds;
}

}  // namespace

Findings diagnose(const Result& result, const Surroundings& around) {
  Findings findings;
  for (Rule* rule : {driver_error, driver_hung, build_lock, ptx_jit, slow_filesystem, no_bytecode, slow_driver_start,
                     eager_loading, first_call, numba_keeps_nothing, extension_built, compile_cache, heavy_import,
                     cudnn_search, repeated_import, huge_folder}) {
    if (Verdict finding = rule(result, around)) add_finding(findings, std::move(*finding));
  }
  for (Finding& finding : known_cures(result, around)) add_finding(findings, std::move(finding));
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity != Severity::error, -finding.seconds.value_or(0));
  });
  return findings;
}

}  // namespace glowplug::trace
