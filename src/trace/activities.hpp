#pragma once

#include "trace/processes.hpp"

namespace glowplug::trace {

constexpr const char* standard_library = "standard library";

// Gives each step of the recording its kind, name and depth. Ordered by thread, then by start, parents first.
std::vector<Activity> activities_in(const Recording& recording, const std::map<int, Lifetime>& lifetimes);

bool is_in_standard_library(std::string_view file);

}  // namespace glowplug::trace
