#include "cli/run.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "cli/command.hpp"
#include "cli/output_file.hpp"
#include "client/caller.hpp"
#include "client/run.hpp"
#include "plan/outcome.hpp"
#include "report/run_views.hpp"
#include "report/verification.hpp"

namespace glowplug::cli {
namespace {

[[noreturn]] void run_and_report(RunOptions options) {
  options.inherited = inherited_descriptors();
  options.must_outlive_command = options.report_file.has_value();
  // Opened now, so that a bad path is found before the run and not after it.
  // /dev/stdout may be a file that the program writes too.
  const int mode = options.report_file && options.report_file->starts_with("/dev/") ? O_APPEND : O_TRUNC;
  const Fd report(
      options.report_file ? ::open(options.report_file->c_str(), O_WRONLY | O_CREAT | mode | O_CLOEXEC, 0666) : -1);
  if (options.report_file && !report) throw errno_error("cannot write the report " + printable(*options.report_file));
  const auto write_report = [&](const RunOutcome& outcome) {
    if (report) write_all(report.get(), outcome_as_json(outcome));
  };
  try {
    const RunOutcome outcome = glowplug::run_command(options);
    write_report(outcome);
    exit_like(outcome.wait_status);
  } catch (const Error& error) {
    const int status = error.status() == exit_status::bad_input ? exit_status::own_failure : error.status();
    write_report({plain_because({.id = ReasonId::own_failure, .detail = error.what()}), W_EXITCODE(status, 0)});
    throw Error(error.what(), status);
  }
}

int run(const Arguments& arguments) {
  RunOptions options{.command = arguments.command,
                     .trail = {protocol::choice_named<Level>(lowercase(arguments.value("--level").value_or("")))},
                     .report_file = arguments.value("--report")};
  if (options.report_file) refuse_to_replace_program("--report", *options.report_file);
  if (!arguments.has("--verify")) run_and_report(options);
  options.inherited = inherited_descriptors();
  const Verification verification =
      verify(options, [](const std::string& step) { write_all(STDERR_FILENO, verification_step_as_text(step)); });
  if (options.report_file) write_file(*options.report_file, outcome_as_json(verification.outcome));
  write_all(STDOUT_FILENO, verification_as_text(verification));
  return verification.has_passed() ? exit_status::ok : exit_status::finding;
}

}  // namespace

bool is_handed_back(const std::string& title, const Strings& arguments) {
  return arguments.size() > 3 &&
         (title == protocol::followed_title || title == protocol::enabled_title || title == protocol::restart_title);
}

int take_up_run(const std::string& title, const Strings& arguments) {
  const bool is_restart = title == protocol::restart_title;
  const std::string& context = arguments[1];
  RunOptions options{.command = {arguments.begin() + 3, arguments.end()},
                     .trail = trail_from(arguments[0], is_restart ? "" : context),
                     .program = arguments[2],
                     .is_from_enabled_python = title == protocol::enabled_title};
  if (is_restart) options.restart = {std::stoi(context), context.substr(context.find(' ') + 1)};
  run_and_report(options);
}

Command run_command() {
  return {.name = "run",
          .summary = "Start a command now, from what was prepared after its last run",
          .example = "glowplug run --report start.json python train.py --epochs 3",
          .options = {{"--level", "LEVEL", "Go no higher than this level", level_names()},
                      {"--report", "FILE", "Write the level reached, why no higher, and the exit status, as JSON"},
                      {"--verify", "", "Run the command both bare and prepared, and show any difference"}},
          .wrapped = Wrapped::after_options,
          .run = run};
}

}  // namespace glowplug::cli
