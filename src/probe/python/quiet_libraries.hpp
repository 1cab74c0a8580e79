#pragma once

#include <string_view>

// Taking torch's and CUDA's libraries apart is most of what a Python exit costs, and does nothing outside the process.
namespace glowplug::probe {

bool is_quiet_library(std::string_view path);

// From now on, the exit handlers that libraries register can be skipped.
void keep_quiet_handlers_apart();
// The coming exit() runs every exit handler and destructor but theirs.
void skip_quiet_teardown();
// Any exit() skips those of the library with this path.
void skip_teardown(std::string_view path);
// Whether this address lies in such a library.
bool is_skipped(const void* place);

}  // namespace glowplug::probe
