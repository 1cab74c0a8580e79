#include "doctor/check.hpp"

namespace glowplug::doctor {
namespace {

// Only a run can show these. Its trace finds them, and diagnose() adds what the trace found.
Skip needs_command(const Facts& facts) {
  return {facts.prepared_run ? "needs a run of the command without glowplug in front"
                             : "needs a run: glowplug doctor -- COMMAND"};
}

Answer of_a_run_with_cuda(const Facts& facts) {
  if (!facts.run) return needs_command(facts);
  return facts.run->started_cuda ? Answer() : Skip{"the command did not start CUDA"};
}

Answer of_any_run(const Facts& facts) {
  return facts.run ? Answer() : needs_command(facts);
}

Answer of_a_run_with_python(const Facts& facts) {
  if (!facts.run) return needs_command(facts);
  return facts.run->python.empty() ? Skip{"the command did not run Python"} : Answer();
}

}  // namespace

Checks program_habits_checks() {
  Checks checks{{"cudnn-search", 3, of_a_run_with_cuda},
                {"heavy-import", 2, of_a_run_with_python},
                {"first-call", 0, of_a_run_with_cuda}};
  for (const char* id : {"model-hub", "model-download", "network-at-import", "missing-rank", "font-cache",
                         "random-init", "repeated-import"}) {
    checks.push_back({id, 0, of_a_run_with_python});
  }
  for (const char* id : {"name-lookup", "network-wait", "lock-wait", "long-wait", "huge-folder"})
    checks.push_back({id, 0, of_any_run});
  return checks;
}

}  // namespace glowplug::doctor
