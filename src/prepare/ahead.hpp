#pragma once

#include "prepare/provision.hpp"

namespace glowplug {

// For `warm`: gives the command a snapshot without running it. The imports are those that its script and local modules
// name, and then those of its profile.
std::variant<Provided, Reason> prepare_ahead(const Request& request, Visitors& visitors);

}  // namespace glowplug
