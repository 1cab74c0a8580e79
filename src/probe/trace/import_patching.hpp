#pragma once

namespace glowplug::probe {

// Reports each library that has not been seen before, and points its imports of GPU functions at wrappers.
//
// Exporting those functions from the probe would be simpler, but a program that asks whether a driver is present would
// then always hear yes. Call this only when no constructor is pending on this thread.
void patch_new_objects();

}  // namespace glowplug::probe
