#pragma once

#include <sys/types.h>

namespace glowplug::probe {

// Not while there is a second interpreter: the caller may be in it, and from Python 3.12 it has its own heap.
bool may_call_agent();
// Whether the agent may run in the middle of a call into libc from the code at `caller`.
bool may_interrupt(const void* caller);

// libc's fork(), whose handlers the agent may not interrupt.
pid_t fork_undisturbed();

}  // namespace glowplug::probe
