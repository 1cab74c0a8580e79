#pragma once

#include <sys/types.h>

namespace glowplug::probe {

// Whether the agent may run in the middle of a call into libc from the code at `caller`.
bool may_interrupt(const void* caller);

// libc's fork(), whose handlers the agent may not interrupt.
pid_t fork_undisturbed();

}  // namespace glowplug::probe
