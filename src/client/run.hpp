#pragma once

#include "client/following.hpp"
#include "client/outcome.hpp"
#include "client/start.hpp"

namespace glowplug {

struct RunOptions {
  Strings command;
  Trail trail;
  std::optional<std::string> report_file;
  // Otherwise glowplug becomes the command where it can, and does not return.
  bool must_outlive_command = false;
  std::vector<int> inherited;
  // The file to run, where another process was about to exec it with `command` as its arguments.
  std::optional<std::string> program;
  bool is_from_enabled_python = false;
  std::optional<Restart> restart;

  [[nodiscard]] bool is_child() const { return !trail.parent.empty(); }
};

// Throws if the command cannot be found or the settings make no sense. Any other trouble only lowers the level.
RunOutcome run_command(RunOptions options);

// Becomes the command, as if a shell had started it in place of glowplug.
[[noreturn]] void exec_bare(const Strings& command);

// The request that `run` would make of a command, or why it would just run it. Nothing of the command is run.
std::variant<Request, Reason> request_for(const Strings& command);

}  // namespace glowplug
