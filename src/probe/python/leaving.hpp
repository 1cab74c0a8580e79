#pragma once

#include <sys/types.h>

namespace glowplug::probe {

// Call it just before the program's first line. C exit handlers run last first, so ours comes after all that the run
// registers and before all that the template did.
void prepare_to_leave(pid_t client);

}  // namespace glowplug::probe
