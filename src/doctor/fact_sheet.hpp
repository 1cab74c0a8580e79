#pragma once

#include "doctor/diagnosis.hpp"

namespace glowplug::doctor {

// The facts that a reader of a bug report would ask for. Of variables, only a fixed list of harmless ones shows values.
std::vector<Detail> fact_sheet(const Facts& facts);

}  // namespace glowplug::doctor
