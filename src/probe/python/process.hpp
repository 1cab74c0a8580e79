#pragma once

namespace glowplug::probe {

// Notes where the command line lies in memory, and the environment as it was before the interpreter changed it.
void remember_start(int count, char** arguments);

// A bit for each signal.
void set_signal_mask(unsigned long long blocked);

}  // namespace glowplug::probe
