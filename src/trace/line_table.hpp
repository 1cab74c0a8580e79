#pragma once

#include <string_view>

namespace glowplug::trace {

// The line of the instruction at `offset` bytes, by a code object's co_linetable or, before 3.10, its co_lnotab.
// `version` is 312 for Python 3.12.
int line_at(int version, std::string_view table, int first_line, long offset);

}  // namespace glowplug::trace
