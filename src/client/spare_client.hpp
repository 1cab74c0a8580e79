#pragma once

#include <variant>

#include "client/outcome.hpp"
#include "client/start.hpp"

namespace glowplug {

// Hands the run to a spare, and stands in for it until it ends. Or says why not; then nothing of the program has run.
std::variant<RunOutcome, Reason> run_in_spare(Start& start);

// For a run that has no spare, and may need all of the GPU.
void send_spare_away(const WatchedRun& run);

}  // namespace glowplug
