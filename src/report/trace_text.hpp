#pragma once

#include "report/terminal.hpp"
#include "trace/result.hpp"

namespace glowplug {

// The waterfall, then the findings.
std::string trace_text(const trace::Result& result, const Terminal& terminal);

// "exit status 0", "interrupted in PTX JIT: libfoo.so", and the like.
std::string trace_ending(const trace::Result& result);

}  // namespace glowplug
