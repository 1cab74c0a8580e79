#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "binary/gpu_names.hpp"
#include "cli/command.hpp"
#include "cli/runs_under_glowplug.hpp"
#include "doctor/anonymise.hpp"
#include "doctor/compare.hpp"
#include "doctor/gather/gather.hpp"
#include "doctor/saved_report.hpp"
#include "report/diagnosis.hpp"
#include "trace/summary.hpp"
#include "trace/trace.hpp"

namespace glowplug::cli {
namespace {

doctor::Request request_from(const Arguments& arguments) {
  doctor::Request request{.python = arguments.value("--python"), .command = arguments.command};
  for (const auto& list : arguments.values("--gpu")) {
    for (const auto& name : gpus_in(list)) {
      // A name that is only the capability would be said twice.
      const bool is_capability = lowercase(trim(name)).find_first_not_of("sm_.0123456789") == std::string::npos;
      request.gpus.push_back({is_capability ? "" : std::string(trim(name)), parse_gpu(name)});
    }
  }
  if (const auto driver = arguments.value("--driver")) request.driver = parse_driver(*driver);
  request.limit = arguments.time("--timeout").value_or(request.limit);
  return request;
}

trace::Result run_to_its_end(trace::Options options) {
  options.output_to_stderr = true;
  options.is_for_doctor = true;
  try {
    return trace::trace_command(options);
  } catch (const Error& error) {
    throw Error(error.what());  // 126 and 127 are for commands that exit as COMMAND does
  }
}

doctor::TracedRun traced_run(const Strings& command, std::optional<Seconds> limit) {
  trace::Options options{.command = command, .limit = limit, .left_out_by_run = packages_left_out};
  if (::isatty(STDERR_FILENO) != 0) {
    options.on_stall = [](const std::string& news) { write_all(STDERR_FILENO, "glowplug: " + news + "\n"); };
  }
  const trace::Result result = run_to_its_end(options);
  doctor::TracedRun run{.findings = result.findings,
                        .libraries = result.libraries,
                        .wall_seconds = result.wall_s,
                        .exit_status = shell_status(result.wait_status),
                        .was_cut_short = result.interrupted,
                        .started_cuda = result.seconds_of(trace::Kind::context) > 0,
                        .python = result.python,
                        .jit_seconds = result.seconds_of(trace::Kind::jit),
                        .limits = result.limits,
                        .longest_parts = longest_parts(result),
                        .private_texts = result.private_texts};
  for (const trace::PackageImport& each : result.imports) run.packages.push_back(each.package);
  for (const trace::Phase& phase : result.phases) {
    if (phase.kind == trace::Kind::compiler) run.compilers.push_back(phase.name);
  }
  return run;
}

doctor::PreparedRun prepared_run(const Strings& command, const Strings& program, std::optional<Seconds> limit) {
  const trace::Result result = run_to_its_end({.command = command, .limit = limit, .loads_probe = false});
  doctor::PreparedRun run = explain_prepared_run(program);
  run.wall_seconds = result.wall_s;
  run.exit_status = shell_status(result.wait_status);
  run.was_cut_short = result.interrupted;
  return run;
}

int examine(const Arguments& arguments) {
  doctor::Request request = request_from(arguments);
  const auto compare_with = arguments.value("--compare");
  const auto other = compare_with ? std::optional(doctor::read_saved_report(*compare_with)) : std::nullopt;

  const auto limit = arguments.time("--limit");
  if (limit && request.command.empty()) throw Error("--limit needs a COMMAND. For the driver, use --timeout.");
  if (const auto program = command_under_glowplug(request.command)) {
    request.prepared_run = prepared_run(request.command, *program, limit);
    request.command = *program;
  } else if (!request.command.empty()) {
    request.run = traced_run(request.command, limit);
  }

  const doctor::Diagnosis diagnosis = doctor::diagnose(doctor::gather_facts(request));
  doctor::Identity identity = doctor::Identity::of(request.environment, request.command);
  if (request.run) identity.of_the_run = request.run->private_texts;
  const doctor::Diagnosis shareable = doctor::anonymised(diagnosis, identity);
  const Differences differences = other ? Differences(doctor::compare(shareable, *other)) : std::nullopt;
  const std::string report =
      arguments.has("--json")
          ? diagnosis_json(shareable, differences)
          : diagnosis_text(diagnosis, differences, arguments.has("--verbose"), Terminal::of(STDOUT_FILENO));
  if (!write_all(STDOUT_FILENO, report)) throw errno_error("cannot write the report");
  const auto is_note = [](const Finding& finding) { return finding.severity == Severity::note; };
  return std::ranges::all_of(diagnosis.findings, is_note) ? exit_status::ok : exit_status::finding;
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Name what slows or stops the start of GPU programs here, with the fix",
      .example = "glowplug doctor -- python train.py",
      .options = {{.name = "--python",
                   .value = "EXE",
                   .help = "The interpreter to examine (default: COMMAND's, or python on PATH)"},
                  {.name = "--gpu",
                   .value = "G,...",
                   .help = "Answer for these GPUs, such as A40 or sm_86, not this machine's",
                   .repeats = true},
                  {.name = "--driver", .value = "V", .help = "Answer for this driver, such as 550.54.14"},
                  {.name = "--json", .help = "Print a report that is safe to share"},
                  {.name = "--compare", .value = "FILE", .help = "Show what differs from someone else's --json report"},
                  {.name = "--verbose", .help = "Also list each library that would load, and the checks that passed"},
                  {.name = "--timeout", .value = "TIME", .help = "How long to wait for the driver (default: 10s)"},
                  {.name = "--limit", .value = "TIME", .help = "End COMMAND after this long"}},
      .wrapped = Wrapped::after_dashes,
      .run = examine};
}

}  // namespace glowplug::cli
