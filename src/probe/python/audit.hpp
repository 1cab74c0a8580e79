#pragma once

namespace glowplug::probe {

// Calls `ready` once, when the interpreter is complete and is about to run the program's first line.
// It must be called before the interpreter starts.
void call_when_interpreter_is_ready(void (*ready)());

// It unlinks itself again once nobody listens and no effect is awaited.
void link_audit_hook();

// While a snapshot imports, tells the agent of an effect that native code is about to have, as Python does of its own.
// The agent may end the process, and an effect of another thread does. `caller` is null if it is not known.
void audit_native_effect(const char* function, const void* caller, const char* path = "");

}  // namespace glowplug::probe
