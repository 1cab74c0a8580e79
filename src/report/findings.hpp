#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/finding.hpp"
#include "report/terminal.hpp"

namespace glowplug {

// Both keep the order that they are given.

// Evidence is wrapped to the terminal's width. Fixes never are, so that they can be pasted.
std::string findings_text(const Findings& findings, const Terminal& terminal);
nlohmann::ordered_json findings_json(const Findings& findings);

// "64.2 s", "1.57 s" or "12 ms".
std::string seconds_text(double seconds);

std::string wrapped(std::string_view paragraph, std::size_t columns, std::string_view indent);

}  // namespace glowplug
