#pragma once

namespace glowplug::probe {

// Safe in a signal handler. It returns only if the run has had an effect after all.
void restart_for_open_risk();

}  // namespace glowplug::probe
