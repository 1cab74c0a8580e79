#pragma once

#include <functional>

#include "client/run.hpp"
#include "client/verify/comparison.hpp"

namespace glowplug {

struct Verification {
  RunOutcome outcome;
  std::vector<Difference> differences;

  [[nodiscard]] bool has(Difference::Kind kind) const;
  [[nodiscard]] bool has_passed() const { return !has(Difference::Kind::changed) && !has(Difference::Kind::frozen); }
};

// Runs the command observed, bare and prepared, each time with the same input, and compares the exit status, both
// outputs, and the files that it changes under the current folder. If they differ, up to four more runs tell why.
// `announce` hears of each step before it is taken.
Verification verify(RunOptions options, const std::function<void(const std::string& step)>& announce);

}  // namespace glowplug
