#pragma once

#include <functional>
#include <string>

namespace glowplug {

// A line on standard error, if that is a terminal, that says what is being done. It is wiped with the function's end.
std::function<void(const std::string& doing)> show_activity();

}  // namespace glowplug
