#pragma once

#include "host/hold.hpp"
#include "report/terminal.hpp"
#include "run/holdings.hpp"
#include "run/outcome.hpp"

namespace glowplug {

std::string outcome_as_json(const RunOutcome& outcome);
std::string holdings_as_json(const std::vector<Holding>& holdings, const std::optional<Hold>& hold);
std::string holdings_as_text(const std::vector<Holding>& holdings, const std::optional<Hold>& hold,
                             const Terminal& terminal);

}  // namespace glowplug
