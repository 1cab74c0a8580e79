#pragma once

#include <string_view>

// How a library came in must not show, not even in /proc/self/environ, where only zeros stay. bash replaces getenv and
// unsetenv with its own, which do nothing this early; so these work on the list itself.
namespace glowplug::probe {

// Null if the variable is not among these.
char* value_in(char* const* variables, std::string_view name);
void remove_traces(std::string_view variable, const char* library);

}  // namespace glowplug::probe
