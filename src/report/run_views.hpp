#pragma once

#include "report/terminal.hpp"
#include "run/holdings.hpp"
#include "run/verify.hpp"

namespace glowplug {

std::string outcome_as_json(const RunOutcome& outcome);
std::string verification_as_text(const Verification& verification);
std::string holdings_as_json(const std::vector<Holding>& holdings);
std::string holdings_as_text(const std::vector<Holding>& holdings, const Terminal& terminal);

}  // namespace glowplug
