#include <fmt/format.h>
#include <unistd.h>

#include "cli/command.hpp"
#include "host/state_folders.hpp"
#include "report/run_views.hpp"

namespace glowplug::cli {

Command status_command() {
  return {.name = "status",
          .summary = "Show the idle processes that glowplug is holding",
          .example = "glowplug status --wait --json",
          .options = {{"--json", "", "Print JSON"}, {"--wait", "", "Return once preparation is over"}},
          .run = [](const Arguments& arguments) {
            const auto holdings = gather_holdings(runtime_folder(Environment::current()), arguments.has("--wait"));
            const auto hold = current_hold(Environment::current());
            fmt::print("{}", arguments.has("--json") ? holdings_as_json(holdings, hold)
                                                     : holdings_as_text(holdings, hold, Terminal::of(STDOUT_FILENO)));
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
