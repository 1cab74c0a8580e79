#pragma once

namespace glowplug::probe {

// The process is about to open this library, for the code at `caller`. The agent may start the run again.
void notice_load(const char* name, const void* caller);

}  // namespace glowplug::probe
