#include "client/run.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "client/caller.hpp"
#include "client/notices.hpp"
#include "client/offspring.hpp"
#include "client/python_command.hpp"
#include "client/spare_client.hpp"
#include "client/srun.hpp"
#include "client/stand_in.hpp"
#include "client/start_watch.hpp"
#include "client/uv_environment.hpp"
#include "host/compile_caches.hpp"
#include "host/enabling.hpp"
#include "host/kernel_cache.hpp"
#include "host/python_install.hpp"
#include "host/state_folders.hpp"
#include "prepare/probe.hpp"
#include "profile/command_id.hpp"
#include "profile/history.hpp"

namespace glowplug {
namespace {

using MakeEnvironment = std::function<Environment()>;

// In this process, or in a child if someone must be left to report; then it returns the wait status.
int execute(const RunOptions& options, const std::string& path, const MakeEnvironment& make_environment) {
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
  return stand_in.wait(nullptr).value_or(0);
}

// A shell sets `_` to the program that it runs.
void correct_underscore(Environment& environment, const std::string& path) {
  std::error_code ignored;
  if (fs::equivalent(environment.text("_"), "/proc/self/exe", ignored)) environment.set("_", path);
}

void count_plain_run(const RunOptions& options, const std::string& path, const Environment& environment,
                     const Reason& why) {
  try {
    if (!options.is_child()) count_run(cache_folder(environment), fs::path(path).filename(), plain_because(why));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it runs all the same
  }
}

// An enabled Python takes this out again, and does not come back.
void ask_to_stay(Environment& environment) {
  environment.set(protocol::follow_variable, "");
}

// For a Python that runs with no agent. Those that it starts may still gain.
Environment settled(const RunOptions& options, const std::string& path, Environment environment) {
  const Trail trail{options.trail.level, options.is_child() ? options.trail.parent : "unobserved"};
  if (!add_follower(environment, path, trail, true) && options.is_from_enabled_python) ask_to_stay(environment);
  return environment;
}

// With no agent, and so no preparer to count it.
RunOutcome run_unobserved(const RunOptions& options, const std::string& path, const Environment& environment,
                          const Reason& why) {
  count_plain_run(options, path, environment, why);
  return {plain_because(why), execute(options, path, [&] { return settled(options, path, environment); })};
}

// Any program but Python runs as it is. The follower rides along, and brings back each Python that it leads to.
RunOutcome run_launcher(const RunOptions& options, const std::string& path, Environment environment, Reason why) {
  std::optional<Notes> notes;
  if (is_native_cuda_program(path, environment)) {
    add_start_watch(environment);
  } else if (const auto obstacle = why_not_followed(path)) {
    why = *obstacle;
  } else {
    if (options.must_outlive_command) notes.emplace(environment);
    add_follower(environment, path, {.level = options.trail.level, .notes = notes ? notes->path() : ""}, false);
  }
  count_plain_run(options, path, environment, why);
  const int status = execute(options, path, [&] { return environment; });
  return {(notes ? notes->last_run() : std::nullopt).value_or(plain_because(why)), status};
}

RunOutcome run_srun(RunOptions options, const std::string& path, const Environment& environment) {
  const auto followed = srun_through_glowplug(options.command, options.trail.level, environment);
  const bool has_glowplug =
      std::ranges::any_of(options.command, [](const auto& word) { return fs::path(word).filename() == "glowplug"; });
  const Reason why = followed || has_glowplug ? Reason{ReasonId::not_python, "srun"}
                                              : Reason{ReasonId::not_followed, "srun", "",
                                                       "it may have its command run where glowplug is not"};
  if (followed) options.command = *followed;
  count_plain_run(options, path, environment, why);
  return {plain_because(why), execute(options, path, [&] { return environment; })};
}

Request make_request(const RunOptions& options, Invocation invocation, const Environment& environment) {
  add_surroundings(invocation, environment);
  const std::string id = options.restart      ? options.restart->command
                         : options.is_child() ? child_command_id(invocation, options.trail.parent)
                                              : command_id(invocation);
  return {std::move(invocation), load_settings(environment, options.trail.level), id, options.is_child()};
}

// As the caller's own process, from a snapshot if there is one.
RunOutcome run_here(const RunOptions& options, const std::string& path, Start& start,
                    const std::optional<Reason>& why_no_spare) {
  const WatchedRun& run = start.run();
  const Choice choice =
      run.request.settings.ceiling.level > Level::plain ? choose_snapshot(run, start.tried()) : Choice();
  Facts facts = run.facts;
  if (!choice.snapshot) facts.why_no_snapshot = start.failure().value_or(choice.why_not);
  Ceiling ceiling = decide(run.request, run.history, facts);
  lower(ceiling, {Level::fork, why_no_spare.value_or(Reason{ReasonId::spare_not_ready})});
  if (start.failure()) ceiling.why = *start.failure();
  start.note_decision(choice, ceiling,
                      !choice.snapshot         ? ServedBy::none
                      : choice.use.is_template ? ServedBy::template_
                                               : ServedBy::snapshot);
  protocol::Launch launch = start.launch_for(choice, std::nullopt);
  if (!options.restart) give_notices(run, !choice.snapshot);
  start.leave_preparer(&launch);

  const int status = execute(options, path, [&] {
    Environment environment = run.request.environment();
    try {
      if (choice.snapshot)
        return with_probe(environment, protocol::Role::resume, protocol::Run{launch}, choice.snapshot->file.get());
      environment = with_probe(environment, protocol::Role::observe, protocol::Run{launch});
      if (!run.request.is_child) add_start_watch(environment);
      return environment;
    } catch (const Error&) {
      return settled(options, path, environment);
    }
  });
  return {start.outcome(), status};
}

// A helper that gains nothing is looked at again only now and then, or once it has been edited.
bool is_marked_as_helper(const WatchedRun& run) {
  const History& history = run.history;
  return history.why_none && history.why_none->id == ReasonId::little_to_gain && history.code == run.inputs.code &&
         run.began_ns / 1000 % 16 != 0;
}

RunOutcome run_python(const RunOptions& options, const std::string& path, const Invocation& invocation,
                      const Environment& environment) {
  std::optional<Start> start;
  std::optional<Reason> why_no_spare;
  if (const auto why = why_caller_must_run_plainly()) return run_unobserved(options, path, environment, *why);
  const bool is_users_own = !options.program;
  std::optional<Request> request;
  if (is_users_own) request = make_request(options, invocation, environment);  // a bad setting stops it
  try {
    start.emplace(request ? *request : make_request(options, invocation, environment), options.inherited,
                  options.restart);
    Notes::add(options.trail.notes, start->run().request.command);
    if (!options.restart) note_start_among_offspring(start->run().request.command, options.trail.parent, environment);
    for (const auto& place : is_users_own ? request->settings.unknown : Strings())
      say_on_terminal(printable(place) + " is not a setting of this version.");
    if (start->may_have_spare()) {
      auto result = run_in_spare(*start);
      if (const auto* outcome = std::get_if<RunOutcome>(&result)) return *outcome;
      why_no_spare = std::get<Reason>(result);
    } else if (start->run().history.uses_gpu && !options.restart) {
      send_spare_away(start->run());
    }
  } catch (const std::exception& error) {
    why_no_spare = {.id = ReasonId::own_failure, .detail = error.what()};
    if (!start) return run_unobserved(options, path, environment, *why_no_spare);
  }
  const bool was_found = options.program && !options.restart;  // and not typed after `glowplug`
  if (was_found && is_marked_as_helper(start->run()))
    return run_unobserved(options, path, environment, {ReasonId::little_to_gain});
  return run_here(options, path, *start, why_no_spare);
}

void provide_caches(Environment& environment) {
  provide_kernel_cache(environment);
  if (may_have_gpu(environment)) keep_compile_caches_local(environment);
}

}  // namespace

void exec_bare(const Strings& command) {
  Environment environment = Environment::current();
  const std::string path = find_program(command.front(), environment);
  correct_underscore(environment, path);
  if (const auto python = recognise(path, command, environment).python; python && seems_enabled(python->executable))
    ask_to_stay(environment);
  exec_program(path, command, environment);
}

RunOutcome run_command(RunOptions options) {
  Environment environment = Environment::current();
  std::string path = options.program ? *options.program : find_program(options.command.front(), environment);
  if (!options.program) correct_underscore(environment, path);
  if (environment.is_on("GLOWPLUG_DISABLE"))
    return {plain_because({ReasonId::disabled}), execute(options, path, [&] { return environment; })};
  if (fs::path(path).filename() == "srun") return run_srun(options, path, environment);
  if (!options.is_child()) provide_caches(environment);
  if (is_in_temporary_environment(path) && options.trail.level != Level::plain)
    use_lasting_name(path, options.command, environment);

  const Recognition found = options.restart ? parse_python_arguments(path, options.command, environment)
                                            : recognise(path, options.command, environment);
  if (found.python) return run_python(options, path, *found.python, environment);
  // What has come back once is a Python, and must not come back again.
  if (options.program || found.why_not.id != ReasonId::not_python)
    return run_unobserved(options, path, environment, found.why_not);
  return run_launcher(options, path, environment, found.why_not);
}

std::variant<Request, Reason> request_for(const Strings& command) {
  Environment environment = Environment::current();
  const std::string path = find_program(command.front(), environment);
  correct_underscore(environment, path);
  provide_caches(environment);
  Recognition found = recognise(path, command, environment);
  // A wrapper such as a pyenv shim is known by the interpreter that it starts.
  const bool is_wrapper = !found.python && is_named_python(path) && first_bytes(path, 2) == "#!";
  if (const auto query = is_wrapper ? python_of_command(command, environment) : std::nullopt)
    found = parse_python_arguments(ask_python(*query, environment).executable, command, environment);
  if (!found.python)
    return found.why_not.id == ReasonId::not_python ? why_not_followed(path).value_or(found.why_not) : found.why_not;
  return make_request({}, *found.python, environment);
}

}  // namespace glowplug
