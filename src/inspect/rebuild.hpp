#pragma once

#include "inspect/result.hpp"

namespace glowplug::inspect {

// Nothing if every machine has native code already.
std::optional<Rebuild> rebuild_for(const Result& result);

}  // namespace glowplug::inspect
