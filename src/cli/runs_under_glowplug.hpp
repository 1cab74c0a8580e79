#pragma once

#include <optional>

#include "doctor/facts.hpp"

// What `trace` and `doctor` learn from `why`.
namespace glowplug::cli {

// `python x.py` for `glowplug run --level fork python x.py`; nothing for a command that is not glowplug. Throws if it
// is one of glowplug's other commands.
std::optional<Strings> command_under_glowplug(const Strings& command);

// The reasons for its last run, as findings.
doctor::PreparedRun explain_prepared_run(const Strings& command);

// The packages that its last run under glowplug had to import itself.
Strings packages_left_out(const Strings& command);

}  // namespace glowplug::cli
