#include "host/hold.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"

namespace glowplug::cli {
namespace {

int hold(const Arguments& arguments) {
  const Environment environment = Environment::current();
  if (arguments.has("--release")) {
    if (arguments.has("--for")) throw Error("--release and --for cannot be combined");
    fmt::print("{}\n", release_hold(environment) ? "Released the driver." : "The driver was not held.");
    return exit_status::ok;
  }
  const std::string text = arguments.value("--for").value_or("8h");
  const Hold started = start_hold(environment, arguments.time("--for").value_or(std::chrono::hours(8)));
  fmt::print("Holding the driver open for {}{} in process {}. `glowplug hold --release` lets go.\n", trim(text),
             parse_integer(trim(text)) ? "s" : "", started.pid);
  return exit_status::ok;
}

}  // namespace

Command hold_command() {
  return {.name = "hold",
          .summary = "Keep the driver awake where there is no persistence mode",
          .example = "glowplug hold --for 8h",
          .options = {{.name = "--for", .value = "TIME", .help = "How long, such as 30m or 2d (default: 8h)"},
                      {.name = "--release", .help = "Let go now"}},
          .run = hold};
}

}  // namespace glowplug::cli
