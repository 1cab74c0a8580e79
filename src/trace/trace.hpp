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
  bool is_for_doctor = false;     // so no fix is to run it
  bool loads_probe = true;        // without it, the command finds nothing changed, and little is seen
  // The packages that `glowplug run` is known not to import ahead for a command.
  std::function<Strings(const Strings& command)> left_out_by_run;
  // Gets a sentence on what is happening, some seconds into a stall and then ever more rarely.
  std::function<void(const std::string&)> on_stall;
  // Gets the result as soon as there is one. If this is set, a program that is alive and well some seconds after
  // Ctrl-C (it may be saving its work) is reported on and then waited for, until a second Ctrl-C. Otherwise it is
  // ended.
  std::function<void(const Result&)> on_result;
};

// Runs the command to its end, the limit or Ctrl-C. Throws, as a shell fails, if it cannot be started.
Result trace_command(const Options& options);

}  // namespace glowplug::trace
