#pragma once

namespace glowplug::probe {

// A function that does what `target` does and tells the observer, or `target` itself if that is of no interest.
void* wrapper_for(const char* name, void* target);

}  // namespace glowplug::probe
