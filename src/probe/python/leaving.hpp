#pragma once

#include <sys/types.h>

namespace glowplug::probe {

// Call it as the process starts. C exit handlers run last first, so ours comes after every other.
void register_last_exit_handler();

// `client` is the process that stands in for a spare, or 0.
void prepare_to_leave(pid_t client);

}  // namespace glowplug::probe
