#pragma once

#include "probe/trace/log_format.hpp"

namespace glowplug::probe {

// Notes which line of the user's own code this thread is in. Outside Python that takes a backtrace, if one is allowed.
void store_user_line(Record& record, bool may_take_backtrace);

// Null if this thread runs no Python.
const void* innermost_python_frame();

}  // namespace glowplug::probe
