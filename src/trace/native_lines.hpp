#pragma once

#include "base/environment.hpp"
#include "trace/recording.hpp"

namespace glowplug::trace {

// Turns the return addresses that the probe noted in native programs into "file.cu:12", with binutils' addr2line.
// Without that tool or without debugging information, what is left is a function's name, or nothing.
void resolve_native_lines(std::vector<Entry>& entries, const Environment& environment);

bool is_unresolved(const std::string& where);

}  // namespace glowplug::trace
