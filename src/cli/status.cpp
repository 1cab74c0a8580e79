#include "client/status.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "cli/command.hpp"
#include "host/state_folders.hpp"
#include "prepare/residents.hpp"
#include "report/activity_line.hpp"
#include "report/status_views.hpp"

namespace glowplug::cli {

Command status_command() {
  return {.name = "status",
          .summary = "Show the snapshots and idle processes that glowplug holds, and how runs have gone",
          .example = "glowplug status --wait --json",
          .options = {{"--json", "", "Print JSON"}, {"--wait", "", "Return once preparation is over"}},
          .run = [](const Arguments& arguments) {
            const Environment environment = Environment::current();
            if (arguments.has("--wait")) wait_for_preparation(runtime_folder(environment), show_activity());
            const Status status = current_status(environment);
            fmt::print("{}", arguments.has("--json") ? status_as_json(status)
                                                     : status_as_text(status, Terminal::of(STDOUT_FILENO)));
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
