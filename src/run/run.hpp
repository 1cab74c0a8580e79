#pragma once

#include "base/environment.hpp"
#include "run/outcome.hpp"

namespace glowplug {

struct RunOptions {
  Strings command;
  std::optional<Level> level;
  std::optional<std::string> report_file;
  // Otherwise glowplug becomes the command where it can, and does not return.
  bool must_outlive_command = false;
  std::vector<int> inherited;
  // Set when a wrapper script has turned out to exec this Python, with `command` as its arguments.
  std::optional<std::string> unwrapped_python;
};

// Throws if the command cannot be found or the settings make no sense. Any other trouble only lowers the level.
RunOutcome run_command(const RunOptions& options);

// Becomes the command, as if a shell had started it in place of glowplug.
[[noreturn]] void exec_bare(const Strings& command);

}  // namespace glowplug
