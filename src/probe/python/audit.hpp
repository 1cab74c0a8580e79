#pragma once

namespace glowplug::probe {

// Calls `ready` once, when the interpreter is complete and is about to run the program's first line.
// It must be called before the interpreter starts.
void call_when_interpreter_is_ready(void (*ready)());

}  // namespace glowplug::probe
