#pragma once

#include <string_view>

// Until a run does something that can be seen from outside, it can be started again. So the agent hears of the first
// such effect just before it happens. Only the main thread counts, since starting another is itself an effect.
namespace glowplug::probe {

void before_effect();
// True if the output has been taken, to be written later.
bool before_output(int fd, std::string_view bytes);
// Whether the descriptor is one that the command was given.
bool is_inherited(long fd);

bool is_watching_effects();
bool has_had_no_effect();

}  // namespace glowplug::probe
