#pragma once

#include <string_view>

// How the library came in must not show. bash replaces getenv and unsetenv with its own, which do nothing this early;
// so these work on `environ` itself.
namespace glowplug::probe {

char* value_of(std::string_view name);
// Also from /proc/self/environ, where only zeros stay.
void remove_traces(int library_fd);

}  // namespace glowplug::probe
