#include "cli/command.hpp"

namespace glowplug::cli {

Command run_command();
Command hold_command();

std::vector<Command> all_commands() {
  return {
      run_command(),
      hold_command(),
  };
}

}  // namespace glowplug::cli
