#pragma once

namespace glowplug::probe {

// Notes where the command line lies in memory, and the environment as it was before the interpreter changed it.
void remember_start(int count, char** arguments);

}  // namespace glowplug::probe
