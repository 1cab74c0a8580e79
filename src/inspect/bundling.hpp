#pragma once

#include "inspect/shortfall.hpp"

namespace glowplug::inspect {

// Lines for a shell that make the shipment whole. Advice that cannot be a command starts with "# ".
Strings bundling_commands(const Shipment& shipment, const std::vector<Shortfall>& shortfalls, int cuda_major);

}  // namespace glowplug::inspect
