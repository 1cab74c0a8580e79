#pragma once

#include <string_view>

// Taking torch's and CUDA's libraries apart is most of what a Python exit costs, and does nothing outside the process.
namespace glowplug::probe {

bool is_quiet_library(std::string_view path);

}  // namespace glowplug::probe
