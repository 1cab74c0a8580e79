#pragma once

#include "trace/recording.hpp"
#include "trace/result.hpp"

namespace glowplug::trace {

// Fills in all that follows from the recording alone: everything but the command, its end and the findings.
Result analyse(const Recording& recording);

// Null outside the run.
const Phase* phase_at(const Result& result, double time_s);

}  // namespace glowplug::trace
