#include "warm/warm.hpp"

#include <fmt/format.h>

#include "base/parallel.hpp"
#include "base/process.hpp"
#include "cli/command.hpp"
#include "client/run.hpp"
#include "host/state_folders.hpp"
#include "profile/store.hpp"
#include "report/activity_line.hpp"
#include "report/progress_bar.hpp"
#include "report/warm_views.hpp"

namespace glowplug::cli {
namespace {

void notify(const std::string& text) {
  fmt::print(stderr, "{}\n", text);
}

int jobs_of(const Arguments& arguments) {
  const auto text = arguments.value("--jobs");
  const auto jobs = text ? parse_integer(trim(*text)).value_or(0) : usable_cores();
  if (jobs < 1 || jobs > 4096)
    throw Error(fmt::format("--jobs takes a number from 1 to 4096, not '{}'", printable(text.value_or(""))));
  return static_cast<int>(jobs);
}

void aim_at_command(const Strings& command, warm::Options& options) {
  std::string program;
  try {
    program = find_program(command.front(), options.environment);
  } catch (const Error& error) {
    throw Error(error.what());  // with the status of bad input, since nothing is run
  }
  const auto query = python_of_command(command, options.environment);
  if (!query) return options.paths.push_back(program);
  options.python = ask_python(*query, options.environment);
  if (const auto asked = request_for(command); asked.index() == 0) options.request = std::get<Request>(asked);
  if (options.request) options.profile = load_profile(cache_folder(options.environment), options.request->command);
  if (!options.profile) notify("This command has not run under glowplug yet, so its whole environment is warmed.");
}

int warm_up(const Arguments& arguments) {
  warm::Options options{.paths = arguments.values("PATH"),
                        .jobs = jobs_of(arguments),
                        .environment = Environment::current(),
                        .begin_stage = show_progress,
                        .notify = notify,
                        .show_activity = show_activity};
  for (const std::string& path : options.paths) {
    if (path.ends_with(".py")) throw Error(printable(path) + " holds no GPU code. A COMMAND goes after `--`.");
  }
  auto python = arguments.value("--python");
  if (python && !arguments.command.empty()) throw Error("give --python or a COMMAND, not both");
  if (!python && arguments.command.empty() && options.paths.empty()) {
    python = default_python(options.environment);
    if (!python) throw Error("there is no python on PATH. Name one with --python, or name the files to warm.");
  }
  if (python) options.python = ask_python({.program = *python}, options.environment);
  if (!arguments.command.empty()) aim_at_command(arguments.command, options);

  const warm::Result result = warm::warm(options);
  fmt::print("{}", arguments.has("--json") ? warm_json(result) : warm_text(result));
  return result.kernels.problems.empty() ? exit_status::ok : exit_status::finding;
}

}  // namespace

Command warm_command() {
  return {.name = "warm",
          .summary = "Pay the one-off costs now, on all cores: imports, PTX, bytecode and cold disks",
          .example = "glowplug warm -- python train.py",
          .options = {{.name = "PATH", .help = "Libraries, programs or folders to warm", .repeats = true},
                      {.name = "--python",
                       .value = "EXE",
                       .help = "Warm all that this Python can import (default: the one on PATH)"},
                      {.name = "--jobs",
                       .value = "N",
                       .help = "Compile in at most this many processes (default: one a core)"},
                      {.name = "--json", .help = "Print JSON"}},
          .wrapped = Wrapped::after_dashes,
          .run = warm_up};
}

}  // namespace glowplug::cli
