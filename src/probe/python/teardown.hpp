#pragma once

#include <string_view>

// Skipping some libraries' exit handlers and destructors, while all others run in their order.
namespace glowplug::probe {

// From now on, the exit handlers that libraries register can be skipped.
void keep_quiet_handlers_apart();
// The coming exit() runs every exit handler and destructor but the quiet libraries'.
void skip_quiet_teardown();
// Any exit() skips those of the library with this path.
void skip_teardown(std::string_view path);
// Whether this address lies in such a library.
bool is_skipped(const void* place);

}  // namespace glowplug::probe
