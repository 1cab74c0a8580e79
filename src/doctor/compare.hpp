#pragma once

#include "doctor/diagnosis.hpp"

namespace glowplug::doctor {

// The likeliest cause of a slower start here comes first. Both must be anonymised, so that home folders match.
std::vector<Difference> compare(const Diagnosis& here, const Diagnosis& there);

}  // namespace glowplug::doctor
