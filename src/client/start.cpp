#include "client/start.hpp"

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "client/caller.hpp"
#include "client/following.hpp"
#include "host/confinement.hpp"
#include "host/gpus.hpp"
#include "host/ranks.hpp"
#include "host/state_folders.hpp"
#include "plan/outcome.hpp"
#include "prepare/residents.hpp"

namespace glowplug {
namespace {

WatchedRun look_up(Request request, const std::vector<int>& inherited) {
  const Environment environment = request.environment();
  const std::string batch = batch_job_variable(environment);
  WatchedRun run{.request = std::move(request),
                 .keeper = KeeperAddress(environment),
                 .facts = {.why_no_stand_in = why_caller_cannot_stand_in(inherited),
                           .ranks = ranks_on_this_machine(environment),
                           .batch_variable = batch.empty() ? ci_variable(environment) : batch},
                 .began_ns = wall_clock_ns()};
  // A kernel is restarted without a pause, perhaps because its snapshot has failed it.
  if (is_jupyter_kernel(run.request.invocation)) wait_for_learning(runtime_folder(environment));
  run.history = known_history(run.request);
  run.inputs = inputs_of(run.request.invocation, run.history, run.began_ns);
  return run;
}

}  // namespace

Start::Start(Request request, std::vector<int> inherited, const std::optional<Restart>& restart)
    : run_(look_up(std::move(request), inherited)), inherited_(std::move(inherited)), is_restart_(restart) {
  try {
    journal_.emplace(restart ? Journal::attach(restart->journal) : Journal::create());
  } catch (const Error& error) {
    if (restart) throw;  // there is no telling what has been tried
    why_unwatched_ = {.id = ReasonId::own_failure, .detail = error.what()};
  }
  if (!restart) return;
  const Events before = journal_->read();
  failure_ = first_failure(last_start(before)).value_or(Reason{ReasonId::risk_open});
  for (const auto& decided : all_of_kind<protocol::Decided>(before)) {
    const bool was_spares_fault = decided.served_by == ServedBy::spare && is_about_the_gpu(failure_->id);
    if (!was_spares_fault) tried_.insert(decided.snapshot);
  }
}

bool Start::may_have_spare() const {
  return !is_restart_ && journal_ && decide(run_.request, run_.history, run_.facts).level > Level::fork;
}

protocol::Launch Start::launch_for(const Choice& choice, std::optional<bool> has_same_arguments) const {
  const Request& request = run_.request;
  const History& history = run_.history;
  const protocol::Use& use = choice.use;
  const bool are_arguments_same =
      has_same_arguments.value_or(!use.arguments.empty() && use.arguments == run_.inputs.arguments);
  Trail trail{.parent = request.command};
  if (request.settings.ceiling.level < Level::fork) trail.level = request.settings.ceiling.level;
  protocol::Launch launch{
      .invocation = request.invocation,
      .observation = {.journal = journal_ ? journal_->id() : -1,
                      .bytecode = cache_folder(request.environment()) / bytecode_subfolder,
                      .glowplug = link_target("/proc/self/exe"),
                      .level = request.settings.ceiling.level,
                      .command = request.command,
                      .trail = as_text(trail, request.environment()),
                      .wants_footprint = choice.wants_footprint},
      .fds = {inherited_.begin(), inherited_.end()},
      .is_kernel = is_jupyter_kernel(request.invocation),
      .is_repeat = !is_restart_ && are_arguments_same && !use.inputs.empty() && use.inputs == run_.inputs.all,
      .sources = history.sources,
      .data_files = history.data_files,
      .due = use.due};
  if (launch.sources.empty() && request.invocation.form == protocol::Form::script)
    launch.sources = {request.invocation.target};
  add_signal_settings(launch);

  History hopeful = history;
  hopeful.uses_gpu |= history.runs == 0 || !choice.snapshot || history.code != run_.inputs.code;
  hopeful.gpu_ceiling = {};
  const bool is_recorded =
      history.recorded_code == run_.inputs.code && (are_arguments_same || history.why_no_spare) && !is_restart_;
  if (!is_recorded && journal_ && decide_for_gpu(request, hopeful, run_.facts).level == Level::rehearsed)
    launch.observation.record = operator_record(request.environment(), request.command, journal_->id());
  return launch;
}

void Start::note_decision(const Choice& choice, const Ceiling& ceiling, ServedBy served_by) {
  decided_ = {ceiling.level, served_by, ceiling.why, choice.use.snapshot};
  if (choice.snapshot) decided_.late = choice.snapshot->manifest.late;
  decided_.awaits_gpu = choice.snapshot && choice.snapshot->manifest.awaits_gpu;
  if (journal_) journal_->write(decided_);
}

void Start::leave_preparer(protocol::Launch* in_this_process) {
  if (!journal_ || is_restart_) return;
  try {
    std::optional<Pack> pack;
    if (decided_.served_by == ServedBy::none) pack.emplace();
    const Preparer preparer = start_preparer(run_, *journal_, pack ? &*pack : nullptr);
    if (in_this_process == nullptr) return;
    if (pack) in_this_process->observation.pack = pack->address(preparer.id);
    if (run_.history.uses_gpu && !why_hold_no_gpu(run_.request.settings, run_.facts) &&
        mps_control_file(run_.request.environment(), run_.request.invocation.folder).empty())
      in_this_process->gpu_closer = preparer.socket;
  } catch (const Error& error) {
    why_unwatched_ = {.id = ReasonId::own_failure, .detail = error.what()};
  }
}

RunRecord Start::outcome() const {
  RunRecord outcome = outcome_of(events(), run_.history.spare_seconds);
  if (why_unwatched_ && outcome.level == Level::plain) outcome.reasons.clear();
  if (why_unwatched_) outcome.reasons.insert(outcome.reasons.begin(), *why_unwatched_);
  return outcome;
}

}  // namespace glowplug
