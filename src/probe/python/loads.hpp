#pragma once

namespace glowplug::probe {

// The process is about to open this library, for the code at `caller`. The agent may start the run again.
// Returns the name to open, which is one that will not be found if a bare run would find nothing.
const char* notice_load(const char* name, const void* caller);

}  // namespace glowplug::probe
