#pragma once

namespace glowplug::probe {

// For the probe's constructor, which runs after those of the libraries that the program is linked with.
void start_watching_the_loader();

}  // namespace glowplug::probe
