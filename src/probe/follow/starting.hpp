#pragma once

#include <string_view>

// Stands in front of libc's ways to start a program, and has each program that can take it load the follower.
// The follower and the Python probe both have this part.
namespace glowplug::probe {

// From now on. The trail is FOLLOW_VARIABLE's value without its first line. Returns the follower's path.
const char* follow(std::string_view trail);

// Each library defines it.
void before_starting_a_program();

}  // namespace glowplug::probe
