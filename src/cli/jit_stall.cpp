#include "cli/jit_stall.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/parallel.hpp"
#include "base/signals.hpp"
#include "probe/trace/jit_help.hpp"
#include "report/progress_bar.hpp"
#include "warm/jit_help.hpp"

namespace glowplug::cli {

int serve_jit_stall(const Strings& arguments) {
  // The program's streams get nothing from us, but for a progress bar on its terminal.
  const bool is_in_foreground = ::tcgetpgrp(STDERR_FILENO) == ::getpgrp();
  release_inherited_descriptors(is_in_foreground ? std::vector{STDERR_FILENO} : std::vector<int>());
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  write_all(Fd(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
  reset_signals();
  const auto number = [&](std::size_t index) {
    return static_cast<int>(parse_integer(arguments.at(index)).value_or(0));
  };
  try {
    const warm::Help help = warm::help_with_jit(
        {arguments.at(0), number(1), number(2), number(3), number(4) / 1000.0, number(5)},
        {.jobs = usable_cores(), .environment = Environment::current(), .begin_stage = show_progress});
    return help == warm::Help::not_yet ? protocol::not_worth_it_yet : exit_status::ok;
  } catch (const std::exception&) {
    return exit_status::finding;  // the program compiles for itself, as it would have
  }
}

}  // namespace glowplug::cli
