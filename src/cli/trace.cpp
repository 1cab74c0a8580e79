#include "trace/trace.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <set>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "cli/command.hpp"
#include "cli/output_file.hpp"
#include "cli/runs_under_glowplug.hpp"
#include "report/run_views.hpp"
#include "report/trace_files.hpp"
#include "report/trace_text.hpp"

namespace glowplug::cli {
namespace {

struct Format {
  const char* option;
  std::string (*render)(const trace::Result&);
};

constexpr std::array formats{Format{"--json", trace_json}, Format{"--html", trace_html},
                             Format{"--perfetto", trace_perfetto}};

// Before the command runs, since it may take minutes.
void check_writable(const std::string& option, const fs::path& path) {
  std::error_code ignored;
  const std::string what = fmt::format("{}: cannot write '{}'", option, printable(path.native()));
  if (path.native().starts_with('-')) throw Error(what + ": the name of a file must follow " + option);
  if (!path.has_filename() || fs::is_directory(path, ignored)) throw Error(what + ": it is not the name of a file");
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (::access((fs::exists(path, ignored) ? path : folder / ".").c_str(), W_OK) != 0) throw errno_error(what);
}

void check_outputs(const Arguments& arguments) {
  std::set<fs::path> taken;
  const auto is_new = [&](const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
    return error || fs::is_other(real, error) || taken.insert(real).second;
  };
  for (const Format& format : formats) {
    const auto path = arguments.value(format.option);
    if (!path) continue;
    check_writable(format.option, *path);
    refuse_to_replace_program(format.option, *path);
    if (!is_new(*path)) throw Error(fmt::format("{}: another option writes '{}' too", format.option, printable(*path)));
  }
}

// The program of a COMMAND that is `glowplug run`, if it has a snapshot. That would refuse a run with the probe in it.
std::optional<Strings> prepared_program(const Strings& command) {
  try {
    const auto program = command_under_glowplug(command);
    return program && explain_last_run(*program).is_prepared ? program : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // it is traced as any other command
  }
}

int run(const Arguments& arguments) {
  trace::Options options{
      .command = arguments.command, .limit = arguments.time("--limit"), .left_out_by_run = packages_left_out};
  check_outputs(arguments);
  const auto prepared = prepared_program(options.command);
  options.loads_probe = !prepared;
  const Terminal terminal = Terminal::of(STDERR_FILENO);
  if (::isatty(STDERR_FILENO) != 0) {
    options.on_stall = [&](const std::string& news) {
      write_all(STDERR_FILENO, terminal.paint(Colour::dim, "glowplug: " + news) + "\n");
    };
  }
  // One file that fails costs neither the others nor a program that is still running.
  Strings failures;
  options.on_result = [&](const trace::Result& result) {
    for (const Format& format : formats) {
      try {
        if (const auto path = arguments.value(format.option)) write_file(*path, format.render(result));
      } catch (const Error& error) {
        failures.emplace_back(error.what());
      }
    }
    write_all(STDERR_FILENO, trace_text(result, terminal));
  };
  const int wait_status = trace::trace_command(options).wait_status;
  if (prepared) write_all(STDERR_FILENO, "\n" + explanation_as_text(explain_last_run(*prepared), terminal));
  if (!failures.empty()) throw Error(join(failures, "; "));
  exit_like(wait_status);
}

}  // namespace

Command trace_command() {
  return {.name = "trace",
          .summary = "Show where a command's start-up time goes",
          .example = "glowplug trace --html start.html python train.py",
          .options = {{"--json", "FILE", "Write the phases and findings as JSON"},
                      {"--html", "FILE", "Write one page with a zoomable timeline"},
                      {"--perfetto", "FILE", "Write a trace that Perfetto opens"},
                      {"--limit", "TIME", "End the command after this long, such as 90s or 5m"}},
          .wrapped = Wrapped::after_options,
          .run = run};
}

}  // namespace glowplug::cli
