#pragma once

namespace glowplug::probe {

// Calls `ready` once, when the interpreter is complete and is about to run the program's first line.
// It must be called before the interpreter starts.
void call_when_interpreter_is_ready(void (*ready)());

// It unlinks itself again once nobody listens and no effect is awaited.
void link_audit_hook();

}  // namespace glowplug::probe
