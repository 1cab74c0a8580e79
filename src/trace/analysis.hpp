#pragma once

#include "trace/recording.hpp"
#include "trace/result.hpp"

namespace glowplug::trace {

// Fills in all that follows from the recording alone: everything but the command, its end and the findings.
Result analyse(const Recording& recording);

// What the program was doing when the trace was cut short; null if it ran to its end.
const Phase* unfinished_phase(const Result& result);

// The known file for which it waited longest; null if there is none.
const SlowFile* slowest_file(const Result& result);

}  // namespace glowplug::trace
