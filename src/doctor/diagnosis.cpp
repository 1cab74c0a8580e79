#include "doctor/diagnosis.hpp"

#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/fact_sheet.hpp"

namespace glowplug::doctor {
namespace {

// The check knows the machine better, so its fix stands. The trace knows the cost.
void add_traced(Findings& findings, const Finding& traced) {
  const auto own = std::ranges::find(findings, traced.id, &Finding::id);
  if (own == findings.end()) {
    findings.push_back(traced);
    return;
  }
  own->evidence += "\nIn the run: " + traced.evidence;
  // The trace knows of compilers whose caches no check examines.
  if (traced.id == "compile-cache" && traced.severity != Severity::note) own->fix += traced.fix;
  own->severity = std::min(own->severity, traced.severity);
  if (traced.seconds) own->seconds = std::max(*traced.seconds, own->seconds.value_or(0));
}

// What stops the program, then what is measured to cost a second or more, then what is most often the cause.
void rank(Findings& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const double seconds = finding.seconds.value_or(0);
    return std::pair(finding.severity, finding.severity != Severity::error && seconds >= 1 ? -seconds : 0);
  });
}

}  // namespace

Diagnosis diagnose(const Facts& facts) {
  Diagnosis diagnosis{.details = fact_sheet(facts)};
  for (const Check& check : all_checks()) {
    Answer answer = check.run(facts);
    const std::string id(check.id);
    if (answer.finding) {
      answer.finding->id = id;
      diagnosis.findings.push_back(*answer.finding);
    } else if (answer.why_skipped.empty()) {
      diagnosis.passed.push_back(id);
    } else {
      diagnosis.skipped.push_back({id, answer.why_skipped});
    }
  }
  if (facts.run) {
    for (const Finding& traced : facts.run->findings) {
      add_traced(diagnosis.findings, traced);
      std::erase(diagnosis.passed, traced.id);
      std::erase_if(diagnosis.skipped, [&](const Skipped& skipped) { return skipped.id == traced.id; });
    }
  }
  if (facts.prepared_run) {
    diagnosis.findings.insert(diagnosis.findings.begin(), facts.prepared_run->findings.begin(),
                              facts.prepared_run->findings.end());
  }
  rank(diagnosis.findings);
  return diagnosis;
}

}  // namespace glowplug::doctor
