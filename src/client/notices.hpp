#pragma once

#include "prepare/study.hpp"

// The few lines that `run` itself prints. They go only to a terminal that the run has in the foreground.
namespace glowplug {

void say_on_terminal(const std::string& text);

// Once for each user: what the first run leaves behind. Once for each command: that it loses time to something that
// the user can fix.
void give_notices(const WatchedRun& run, bool is_observed);

}  // namespace glowplug
