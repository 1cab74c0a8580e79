#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "trace/result.hpp"

namespace glowplug::trace {

struct Options {
  Strings command;
  Environment environment = Environment::current();
  std::optional<Seconds> limit;   // the program is ended after this long
  bool output_to_stderr = false;  // for callers whose own standard output is a document
  // Called a few times a second during a stall with what is happening, and with "" when the stall is over.
  std::function<void(const std::string&)> on_stall;
};

// Runs the command to its end, the limit or Ctrl-C. Throws, as a shell fails, if it cannot be started.
Result trace_command(const Options& options);

}  // namespace glowplug::trace
