#pragma once

#include "run/run.hpp"

namespace glowplug {

struct Difference {
  std::string what;  // "standard output, line 3"
  std::string bare;
  std::string ours;
  bool is_repeatable = true;  // false if two bare runs differ in it too
};

struct Verification {
  RunOutcome outcome;
  std::vector<Difference> differences;
};

// Runs the command observed, bare, prepared and, if they differ, bare again, each time with the same input. Compares
// the exit status, both outputs, and the files that it changes under the current folder.
Verification verify(RunOptions options);

}  // namespace glowplug
