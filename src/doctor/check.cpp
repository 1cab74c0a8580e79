#include "doctor/check.hpp"

#include <algorithm>

#include "doctor/wording.hpp"

namespace glowplug::doctor {

#define CHECKS(name) Checks name##_checks();
#include "doctor/checks/list.inc"
#undef CHECKS

Checks all_checks() {
  Checks all;
#define CHECKS(name) std::ranges::copy(name##_checks(), std::back_inserter(all));
#include "doctor/checks/list.inc"
#undef CHECKS
  std::ranges::stable_sort(all, std::greater(), &Check::frequency);
  return all;
}

Answer merged(const Findings& faults) {
  if (faults.empty()) return {};
  Finding all{.severity = Severity::note};
  Strings evidence;
  for (const Finding& fault : faults) {
    all.severity = std::min(all.severity, fault.severity);
    if (!contains(all.fix, fault.fix)) all.fix += fault.fix;
    evidence.push_back(fault.evidence);
  }
  all.evidence = join(evidence, "\n");
  return all;
}

std::optional<Skip> without_driver(const Facts& facts) {
  if (!facts.driver) return Skip{"--gpu asks about another machine"};
  if (facts.driver->start.outcome == CudaStart::Outcome::no_library) return Skip{"there is no NVIDIA driver here"};
  return std::nullopt;
}

std::optional<Skip> without_survey(const Facts& facts) {
  if (auto skip = without_driver(facts)) return skip;
  const GpuSurvey& survey = facts.driver->survey;
  if (!survey.gpus.empty()) return std::nullopt;
  return Skip{survey.failure.empty() ? "the driver lists no GPU" : survey.failure};
}

bool start_failed_with(const Facts& facts, std::initializer_list<int> codes) {
  return facts.driver && std::ranges::count(codes, facts.driver->start.error) > 0;
}

Strings gpus_where(const Facts& facts, const CodeFile& code, CodeFile::Fit fit) {
  Strings names;
  for (std::size_t index = 0; index < code.fits.size(); ++index) {
    if (code.fits[index] == fit) names.push_back(gpu_text(facts.target.gpus.at(index)));
  }
  return names;
}

std::uint64_t ptx_bytes_to_compile(const Facts& facts) {
  std::uint64_t bytes = 0;
  for (const CodeFile& code : facts.libraries.code) {
    if (std::ranges::count(code.fits, CodeFile::Fit::jit) > 0) bytes += code.ptx_bytes;
  }
  return bytes;
}

std::vector<JitCacheFault> jit_cache_faults(const Facts& facts) {
  return faults_of(facts.jit_cache, facts.jit_cache_bytes, ptx_bytes_to_compile(facts), facts.spare_place);
}

}  // namespace glowplug::doctor
