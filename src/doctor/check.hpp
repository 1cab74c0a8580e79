#pragma once

#include <fmt/format.h>

#include "doctor/facts.hpp"
#include "host/remedies.hpp"

namespace glowplug::doctor {

// With no reason, it is a pass.
struct Skip {
  std::string why;
};

// Nothing if the check passed. A finding's id is filled in from its check.
struct Answer {
  Answer() = default;
  Answer(Finding found) : finding(std::move(found)) {}
  Answer(Skip skip) : why_skipped(std::move(skip.why)) {}

  std::optional<Finding> finding;
  std::string why_skipped;
};

struct Check {
  std::string_view id;
  // How often this was the cause in public reports of slow starts. It orders findings that nothing else does.
  int frequency = 0;
  Answer (*run)(const Facts&) = nullptr;
};

using Checks = std::vector<Check>;

// Each file in checks/ defines `Checks NAME_checks()` and has a line in checks/list.inc.
Checks all_checks();

// One finding, as grave as the gravest, with all the evidence and each fix once. A pass if there are none.
Answer merged(const Findings& faults);

constexpr const char* no_python = "no Python interpreter was examined";
// Why this machine's driver cannot be asked, if it cannot.
std::optional<Skip> without_driver(const Facts& facts);
// Why NVML lists no GPU, if it lists none.
std::optional<Skip> without_survey(const Facts& facts);
// Whether cuInit failed with one of these codes.
bool start_failed_with(const Facts& facts, std::initializer_list<int> codes);
// The target's GPUs for which the code fits in this way, such as "NVIDIA A40 (sm_86)".
Strings gpus_where(const Facts& facts, const CodeFile& code, CodeFile::Fit fit);
// How much PTX the driver would compile, and what would keep it from remembering the result.
std::uint64_t ptx_bytes_to_compile(const Facts& facts);
std::vector<JitCacheFault> jit_cache_faults(const Facts& facts);

}  // namespace glowplug::doctor
