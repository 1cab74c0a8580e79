#include "doctor/compare.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

namespace glowplug::doctor {
namespace {

struct Suspect {
  std::string_view prefix;
  const char* cause;
};

// The likeliest first. A detail belongs to the first whose prefix it has. Timings are symptoms, so they come late.
constexpr auto suspects = std::to_array<Suspect>({
    {"variable.CUDA_FORCE", "forced-jit"},
    {"variable.CUDA_MODULE", "eager-loading"},
    {"variable.CUDA_CACHE_DISABLE", "jit-cache-disabled"},
    {"variable.CUDA_CACHE_MAXSIZE", "jit-cache-small"},
    {"variable.CUDA_MPS", "mps"},
    {"variable.CUDA_VISIBLE_DEVICES", "many-gpus"},
    {"filesystem", "slow-filesystem"},
    {"jit_cache", "jit-cache-remote"},
    {"library.libcuda.", "wrong-library"},
    {"package.", "shadowed-install"},
    {"built_with_cuda", "ptx-jit"},
    {"persistence", "no-persistence"},
    {"gpus_", "many-gpus"},
    {"gpu", "ptx-jit"},
    {"driver", "driver-too-old"},
    {"variable.LD_", "wrong-library"},
    {"library.", "wrong-library"},
    {"cache.", "compile-cache"},
    {"variable.PYTHONDONTWRITEBYTECODE", "no-bytecode"},
    {"variable.PYTHONPATH", "shadowed-install"},
    {"open_files", "open-file-limit"},
    {"cpu_quota", "thread-oversubscription"},
    {"cuinit", "slow-driver"},
    {"file_open", "slow-filesystem"},
    {"variable.", ""},
    {"", ""},
});

auto suspect_for(std::string_view name) {
  return std::ranges::find_if(suspects, [&](const Suspect& suspect) { return name.starts_with(suspect.prefix); });
}

// Two timings never match exactly.
bool is_same(const std::string& one, const std::string& other) {
  char* unit = nullptr;
  char* other_unit = nullptr;
  const auto [less, more] = std::minmax({std::strtod(one.c_str(), &unit), std::strtod(other.c_str(), &other_unit)});
  const std::string_view units(unit);
  if ((units != " s" && units != " ms") || units != other_unit) return one == other;
  return more < 2 * less || more - less < (units == " s" ? 0.2 : 1);
}

std::string state_of(const Diagnosis& diagnosis, const std::string& id) {
  const auto finding = std::ranges::find(diagnosis.findings, id, &Finding::id);
  if (finding != diagnosis.findings.end()) return std::string(name_of(finding->severity));
  return std::ranges::count(diagnosis.passed, id) > 0 ? "passed" : "not checked";
}

std::vector<Difference> differing_details(const Diagnosis& here, const Diagnosis& there) {
  std::map<std::string, Difference> by_name;
  for (const auto& [name, value] : here.details) by_name[name].here = value;
  for (const auto& [name, value] : there.details) by_name[name].there = value;
  std::vector<Difference> differences;
  for (const auto& [name, both] : by_name) {
    if (name == "run_longest_parts") continue;  // no two runs agree, and `run` has the time
    if (!is_same(both.here, both.there)) differences.push_back({name, both.here, both.there, suspect_for(name)->cause});
  }
  std::ranges::stable_sort(differences, {}, [](const Difference& each) { return suspect_for(each.name); });
  return differences;
}

}  // namespace

std::vector<Difference> compare(const Diagnosis& here, const Diagnosis& there) {
  std::vector<Difference> differences;
  const auto add_findings = [&](const Findings& findings, bool only_grave) {
    for (const Finding& finding : findings) {
      const Difference difference{finding.id, state_of(here, finding.id), state_of(there, finding.id), finding.id};
      const bool is_listed = std::ranges::count(differences, finding.id, &Difference::name) > 0;
      if (difference.here == difference.there || is_listed || (only_grave && finding.severity == Severity::note))
        continue;
      differences.push_back(difference);
    }
  };
  add_findings(here.findings, true);
  std::ranges::copy(differing_details(here, there), std::back_inserter(differences));
  add_findings(here.findings, false);
  add_findings(there.findings, false);
  return differences;
}

}  // namespace glowplug::doctor
