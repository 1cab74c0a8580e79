#pragma once

namespace glowplug::probe {

// For an observed run: journals the installed data files that it opens and, at its end, the pages of each library that
// it has touched. They are what a later run reads ahead, beside the modules.
void watch_disk_use();

}  // namespace glowplug::probe
