#pragma once

#include <string_view>

// A line of output rules out a restart. So while guards are pending it waits for a moment, and a small process that
// shares our memory sees to it that it is written in time, also if the program blocks or crashes.
namespace glowplug::probe {

// False if it cannot be held, and then what was held before must be released first.
bool hold_output(int fd, std::string_view bytes);
void release_output();
// For a restart, which will print it again. False if it is too late.
bool discard_output();
bool has_output_escaped();

}  // namespace glowplug::probe
