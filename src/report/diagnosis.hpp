#pragma once

#include <optional>

#include "doctor/diagnosis.hpp"
#include "report/terminal.hpp"

namespace glowplug {

using Differences = std::optional<std::vector<doctor::Difference>>;  // absent unless a comparison was asked for

// With `in_full`, the whole fact sheet and each check that passed.
std::string diagnosis_text(const doctor::Diagnosis& diagnosis, const Differences& differences, bool in_full,
                           const Terminal& terminal);
std::string diagnosis_json(const doctor::Diagnosis& diagnosis, const Differences& differences);

}  // namespace glowplug
