#include "cli/command.hpp"

namespace glowplug::cli {

Command run_command();
Command why_command();
Command status_command();
Command stop_command();
Command doctor_command();
Command trace_command();
Command inspect_command();
Command hold_command();
Command warm_command();
Command cache_command();
Command kernel_command();
Command shell_command();
Command enable_command();
Command disable_command();

std::vector<Command> all_commands() {
  return {
      run_command(),    why_command(),   trace_command(),  doctor_command(), inspect_command(),
      warm_command(),   cache_command(), hold_command(),   enable_command(), disable_command(),
      kernel_command(), shell_command(), status_command(), stop_command(),
  };
}

}  // namespace glowplug::cli
