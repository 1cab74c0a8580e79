#pragma once

#include <string>

#include "inspect/result.hpp"
#include "report/terminal.hpp"

namespace glowplug {

// Unreadable files are left to the caller, for standard error.
std::string inspect_text(const inspect::Result& result, const Terminal& terminal);
std::string inspect_json(const inspect::Result& result);

}  // namespace glowplug
