#include <fmt/format.h>
#include <unistd.h>

#include "cli/command.hpp"
#include "report/run_views.hpp"

namespace glowplug::cli {

Command why_command() {
  return {.name = "why",
          .summary = "Say why the last run, or a command's last, was not faster, and what to change",
          .example = "glowplug why -- python train.py",
          .options = {{"--json", "", "Print JSON"}},
          .wrapped = Wrapped::after_dashes,
          .run = [](const Arguments& arguments) {
            Explanation explanation;
            try {
              explanation = explain_last_run(arguments.command);
            } catch (const Error& error) {
              throw Error(error.what());  // with the status of bad input, since nothing is run
            }
            fmt::print("{}", arguments.has("--json") ? explanation_as_json(explanation)
                                                     : explanation_as_text(explanation, Terminal::of(STDOUT_FILENO)));
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
