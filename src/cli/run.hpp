#pragma once

#include "base/text.hpp"

namespace glowplug::cli {

// The probe comes back to glowplug from a wrapper script, for a Python child, and to start a run again.
// The arguments are as protocol.py says of each title.
bool is_handed_back(const std::string& title, const Strings& arguments);
int take_up_run(const std::string& title, const Strings& arguments);

}  // namespace glowplug::cli
