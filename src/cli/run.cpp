#include "base/process.hpp"
#include "cli/command.hpp"

namespace glowplug::cli {

Command run_command() {
  return {.name = "run",
          .summary = "Start a command now",
          .example = "glowplug run python train.py",
          .wrapped = Wrapped::after_options,
          .run = [](const Arguments& arguments) -> int {
            const Environment environment = Environment::current();
            exec_program(find_program(arguments.command.front(), environment), arguments.command, environment);
          }};
}

}  // namespace glowplug::cli
