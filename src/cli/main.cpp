#include <unistd.h>

#include "base/fd.hpp"
#include "cli/jit_stall.hpp"
#include "cli/parser.hpp"
#include "cli/run.hpp"
#include "keeper/keeper.hpp"
#include "prepare/preparer.hpp"
#include "prepare/rendezvous.hpp"
#include "probe/protocol.hpp"
#include "probe/trace/jit_help.hpp"

int main(int count, char** arguments) {
  using namespace glowplug;
  const std::string title = count > 0 ? arguments[0] : "";
  remember_command_line(count, arguments);
  const Strings rest(arguments + std::min(count, 1), arguments + count);
  try {
    if (title == keeper_title) return run_keeper();
    if (cli::is_handed_back(title, rest)) return cli::take_up_run(title, rest);
    if (title == protocol::enabled_title) return protocol::present;
    if (title == protocol::jit_helper_title) return cli::serve_jit_stall(rest);
    return cli::dispatch(rest);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, std::string("glowplug: ") + error.what() + "\n");
    return error.status();
  }
}
