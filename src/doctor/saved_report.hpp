#pragma once

#include "base/files.hpp"
#include "doctor/diagnosis.hpp"

namespace glowplug::doctor {

// Reads the output of `doctor --json` as it arrives from a colleague: perhaps saved on Windows, or still inside the
// message that it was pasted into. Keeps what compare() needs. Throws if it is no such report.
Diagnosis read_saved_report(const fs::path& path);

}  // namespace glowplug::doctor
