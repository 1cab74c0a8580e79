#include "doctor/check.hpp"

namespace glowplug::doctor {
namespace {

// Only a run can show these. Its trace finds them, and diagnose() adds what the trace found.
constexpr const char* needs_command = "needs a run: glowplug doctor -- COMMAND";

Answer of_a_run_with_cuda(const Facts& facts) {
  if (!facts.run) return Skip{needs_command};
  return facts.run->started_cuda ? Answer() : Skip{"the command did not start CUDA"};
}

Answer heavy_import(const Facts& facts) {
  if (!facts.run) return Skip{needs_command};
  return facts.run->python.empty() ? Skip{"the command did not run Python"} : Answer();
}

}  // namespace

Checks program_habits_checks() {
  return {{"cudnn-search", 3, of_a_run_with_cuda},
          {"heavy-import", 2, heavy_import},
          {"first-call", 0, of_a_run_with_cuda}};
}

}  // namespace glowplug::doctor
