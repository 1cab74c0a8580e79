#pragma once

#include "report/terminal.hpp"
#include "run/holdings.hpp"
#include "run/outcome.hpp"

namespace glowplug {

std::string outcome_as_json(const RunOutcome& outcome);
std::string holdings_as_json(const std::vector<Holding>& holdings);
std::string holdings_as_text(const std::vector<Holding>& holdings, const Terminal& terminal);

}  // namespace glowplug
