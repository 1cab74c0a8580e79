#pragma once

#include "client/status.hpp"
#include "report/terminal.hpp"

namespace glowplug {

std::string status_as_json(const Status& status);
std::string status_as_text(const Status& status, const Terminal& terminal);

}  // namespace glowplug
