#include "cli/command.hpp"
#include "host/hold.hpp"
#include "host/state_folders.hpp"
#include "prepare/residents.hpp"

namespace glowplug::cli {

Command stop_command() {
  return {.name = "stop",
          .summary = "End the idle processes; programs that are running go on",
          .example = "glowplug stop",
          .run = [](const Arguments&) {
            stop_everything(runtime_folder(Environment::current()));
            release_hold(Environment::current());
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
