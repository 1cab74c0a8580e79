#pragma once

#include <cstdint>
#include <string_view>

namespace glowplug::probe {

constexpr std::uint64_t stall_ns = 2'000'000'000;

// Prints the light probe's one line, at a terminal.
void say(std::uint64_t nanoseconds, const char* what, std::string_view object);

}  // namespace glowplug::probe
