#pragma once

#include "base/environment.hpp"

// What libraries size themselves by, or choose their code by, as they are loaded.
namespace glowplug {

// "host name", "kind of CPU" and so on.
Strings machine_fact_names();
// Each takes a few system calls.
std::string machine_fact(std::string_view name, const Environment& environment);

}  // namespace glowplug
