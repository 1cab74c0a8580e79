#pragma once

#include "client/outcome.hpp"
#include "client/status.hpp"
#include "report/terminal.hpp"

namespace glowplug {

std::string outcome_as_json(const RunOutcome& outcome);
std::string explanation_as_json(const Explanation& explanation);
std::string explanation_as_text(const Explanation& explanation, const Terminal& terminal);

}  // namespace glowplug
