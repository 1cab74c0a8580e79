#include <unistd.h>

#include "base/fd.hpp"
#include "cli/jit_stall.hpp"
#include "cli/parser.hpp"
#include "cli/run.hpp"
#include "probe/python/protocol.hpp"
#include "probe/trace/jit_help.hpp"
#include "run/keeper/keeper.hpp"
#include "run/rendezvous.hpp"

int main(int count, char** arguments) {
  using namespace glowplug;
  const std::string_view title = count > 0 ? arguments[0] : "";
  const Strings rest(arguments + std::min(count, 1), arguments + count);
  try {
    if (title == keeper_title) return run_keeper();
    if (title == protocol::unwrapped_title && rest.size() > 3) return cli::resume_unwrapped(rest);
    if (title == protocol::jit_helper_title) return cli::serve_jit_stall(rest);
    return cli::dispatch(rest);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, std::string("glowplug: ") + error.what() + "\n");
    return error.status();
  }
}
