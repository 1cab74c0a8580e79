#include "trace/diagnosis.hpp"

#include <algorithm>

#include "trace/rules/rules.hpp"

namespace glowplug::trace {

Findings diagnose(const Result& result, const Surroundings& around) {
  Findings findings;
  for (Rule* rule : {driver_error, driver_hung, build_lock, ptx_jit, slow_filesystem, no_bytecode, slow_driver_start,
                     eager_loading, first_call, compile_cache, heavy_import, cudnn_search}) {
    Verdict finding = rule(result, around);
    if (finding && std::ranges::count(findings, finding->id, &Finding::id) == 0)
      findings.push_back(std::move(*finding));
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity != Severity::error, -finding.seconds.value_or(0));
  });
  return findings;
}

}  // namespace glowplug::trace
