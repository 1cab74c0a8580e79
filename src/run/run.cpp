#include "run/run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "host/compile_caches.hpp"
#include "host/filesystems.hpp"
#include "host/kernel_cache.hpp"
#include "host/state_folders.hpp"
#include "run/caller.hpp"
#include "run/client.hpp"
#include "run/probe_library.hpp"
#include "run/start_watch.hpp"

namespace glowplug {
namespace {

using MakeEnvironment = std::function<Environment()>;

// As an ordinary process: this one, or a child if someone must be left to report.
RunOutcome run_plainly(const RunOptions& options, const std::string& path, std::string reason,
                       const MakeEnvironment& make_environment) {
  if (!options.must_outlive_command) exec_program(path, options.command, make_environment());
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the status is thrown away
  Witness witness(fs::path(path).filename());
  const auto& signals = *new BlockedSignals;  // never unblocked: a late signal must not replace the status
  Pipe gate = make_pipe();
  const pid_t child = fork_child([&]() -> int {
    gate.write.reset();
    if (read_to_end(gate.read.get()).empty()) return exit_status::own_failure;
    const Environment environment = make_environment();
    std::signal(SIGCHLD, inherited_action);
    signals.unblock();
    exec_program(path, options.command, environment);
  });
  StandIn stand_in(child, witness, signals);
  write_all(gate.write.get(), "go");
  gate.write.reset();
  StandIn::let_go_of(options.inherited);
  return {.reason = std::move(reason), .wait_status = stand_in.wait(nullptr).value_or(0)};
}

void say_on_terminal(const std::string& text) {
  if (::isatty(STDERR_FILENO) != 0 && ::tcgetpgrp(STDERR_FILENO) == ::getpgrp())
    write_all(STDERR_FILENO, "glowplug: " + text + "\n");
}

void announce_once(const Environment& environment) {
  if (::isatty(STDERR_FILENO) == 0) return;
  const fs::path folder = cache_folder(environment);
  if (!can_write_in(folder)) return;
  make_private_folder(folder);
  if (!Fd(::open((folder / "announced").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) return;
  say_on_terminal(
      "after this run, an idle Python stays behind to start the next one at once. "
      "`glowplug status` shows it and `glowplug stop` ends it.");
}

// A shell sets `_` to the program that it runs.
void correct_underscore(Environment& environment, const std::string& path) {
  std::error_code ignored;
  if (fs::equivalent(environment.text("_"), "/proc/self/exe", ignored)) environment.set("_", path);
}

// The script runs as it is. The probe rides along, and comes back here if the script execs Python.
RunOutcome run_wrapper(const RunOptions& options, const std::string& path, const Environment& environment,
                       const std::string& reason) {
  RunOutcome outcome = run_plainly(options, path, reason, [&] {
    try {
      Environment carrying = with_probe(environment, make_probe_library(), protocol::Role::unwrap, 0);
      carrying.set(
          protocol::return_variable,
          fmt::format("{}\n{}\n{}", link_target("/proc/self/exe"), options.level ? name_of(*options.level) : "",
                      options.report_file ? fs::absolute(*options.report_file).string() : ""));
      return carrying;
    } catch (const std::exception&) {
      return environment;
    }
  });
  outcome.was_wrapped = true;
  return outcome;
}

RunOutcome run_python(const RunOptions& options, const std::string& path, const PythonCommand& python,
                      const Environment& environment) {
  const Settings settings = load_settings(environment, options.level);
  for (const auto& place : settings.unknown) say_on_terminal(printable(place) + " is not a setting of this version.");
  std::optional<Client> client;
  std::string reason = why_caller_must_run_plainly(options.inherited);
  try {
    if (reason.empty()) {
      client.emplace(describe_request(python, environment, settings), options.inherited);
      if (const auto outcome = client->run_prepared()) return *outcome;
      reason = client->reason();
      if (client->will_prepare()) announce_once(environment);
    }
  } catch (const std::exception& error) {
    client.reset();
    reason = fmt::format("glowplug could not prepare it: {}", error.what());
  }
  return run_plainly(options, path, reason, [&] {
    try {
      Environment observed = client ? client->environment_for_observing() : environment;
      add_start_watch(observed);
      return observed;
    } catch (const Error&) {
      return environment;
    }
  });
}

}  // namespace

void exec_bare(const Strings& command) {
  Environment environment = Environment::current();
  const std::string path = find_program(command.front(), environment);
  correct_underscore(environment, path);
  exec_program(path, command, environment);
}

RunOutcome run_command(const RunOptions& options) {
  Environment environment = Environment::current();
  const std::string path =
      options.unwrapped_python ? *options.unwrapped_python : find_program(options.command.front(), environment);
  correct_underscore(environment, path);
  if (environment.is_on("GLOWPLUG_DISABLE"))
    return run_plainly(options, path, "GLOWPLUG_DISABLE is set", [&] { return environment; });
  provide_kernel_cache(environment);
  if (may_have_gpu(environment)) keep_compile_caches_local(environment);

  const Recognition found = options.unwrapped_python ? parse_python_arguments(path, options.command, environment)
                                                     : recognise(path, options.command, environment);
  if (found.python) return run_python(options, path, *found.python, environment);
  if (found.is_wrapper) return run_wrapper(options, path, environment, found.why_not);
  if (is_native_cuda_program(path, environment)) add_start_watch(environment);
  return run_plainly(options, path, found.why_not, [&] { return environment; });
}

}  // namespace glowplug
