#pragma once

#include "base/environment.hpp"
#include "run/outcome.hpp"

namespace glowplug {

struct RunOptions {
  Strings command;
  std::optional<Level> level;
  // If a report is wanted, glowplug outlives the command. Otherwise it becomes the command where it can.
  std::optional<std::string> report_file;
  std::vector<int> inherited;
  // Set when a wrapper script has turned out to exec this Python, with `command` as its arguments.
  std::optional<std::string> unwrapped_python;
};

// Throws if the command cannot be found or the settings make no sense. Any other trouble only lowers the level.
RunOutcome run_command(const RunOptions& options);

}  // namespace glowplug
