#include "prepare/study.hpp"

#include <algorithm>
#include <utility>

#include "base/file_stamp.hpp"
#include "base/parallel.hpp"
#include "host/filesystems.hpp"
#include "host/state_folders.hpp"
#include "plan/outcome.hpp"
#include "prepare/errands.hpp"
#include "prepare/mapped_files.hpp"
#include "prepare/residents.hpp"
#include "profile/command_id.hpp"
#include "profile/history.hpp"
#include "profile/read_ahead.hpp"
#include "profile/store.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/store.hpp"

namespace glowplug {
namespace {

using protocol::Decided;

// The snapshots that this run found to be wrong for it.
std::set<std::string> failed_snapshots(const Events& journal) {
  std::set<std::string> failed;
  const Decided* current = nullptr;
  const Reason* risk = nullptr;
  if (was_false_alarm(journal)) return failed;
  for (const auto& event : journal) {
    if (const auto* decided = std::get_if<Decided>(&event)) current = decided;
    if (const auto* open = std::get_if<protocol::AtRisk>(&event)) risk = &open->why;
    const auto* failure = std::get_if<protocol::GuardFailed>(&event);
    const Reason* why = failure != nullptr ? &failure->why : nullptr;
    if (std::holds_alternative<protocol::Restarted>(event)) why = std::exchange(risk, nullptr);
    const bool is_wrong = why != nullptr && why->id != ReasonId::risk_open && !is_about_the_gpu(why->id);
    if (current != nullptr && (is_wrong || std::holds_alternative<protocol::ResumeFailed>(event)))
      failed.insert(current->snapshot);
  }
  return failed;
}

// Only an ordinary run shows which libraries the program takes now, or what a stopped one would have gone on to do.
std::optional<Reason> why_observe_afresh(const Events& start) {
  const auto failures = all_of_kind<protocol::GuardFailed>(start);
  const auto found =
      std::ranges::find(failures, ReasonId::library_changed, [](const auto& failure) { return failure.why.id; });
  if (found != failures.end()) return found->why;
  if (failures.empty() || !has<protocol::Stopped>(start) || is_about_the_gpu(failures.back().why.id))
    return std::nullopt;
  return Reason{ReasonId::was_stopped, failures.front().why.subject, failures.front().why.module};
}

// One that other machines share costs too much to replace for a few milliseconds.
bool is_outgrown(const Events& start, const Invocation& invocation) {
  constexpr double seconds_worth_sharing = 0.1;
  const auto* decided = last_of_kind<Decided>(start);
  if (!has_outgrown_snapshot(start) || decided == nullptr) return false;
  if (Store(invocation).shelf_of(decided->snapshot).readers() == Shelf::Readers::this_machine) return true;
  double seconds = 0;
  for (const auto& took : all_of_kind<protocol::ImportTook>(start))
    seconds += late_around(took.name, decided->late) == nullptr ? took.seconds : 0;
  return seconds > seconds_worth_sharing;
}

}  // namespace

bool Study::has_news(const Events& journal) const {
  const Events start = last_start(journal);
  if (all_of_kind<protocol::Import>(start).size() == imports_taken_in_) return false;
  const auto* decided = last_of_kind<Decided>(start);
  return has<protocol::Observing>(start) || is_outgrown(start, run_.request.invocation) ||
         (decided != nullptr && decided->awaits_gpu);
}

void Study::take_in(bool has_ended) {
  cache_ = cache_folder(run_.request.environment());
  events_ = journal_.read();
  start_ = last_start(events_);
  if (const auto* decided = last_of_kind<Decided>(start_)) decided_ = *decided;
  if (has<protocol::ResumeFailed>(start_)) decided_.served_by = ServedBy::none;
  update_history(has_ended);
  const bool is_a_slip = may_be_a_slip(events_, run_.history);
  const bool has_profile = !is_a_slip && update_profile();
  if (has_ended) journal_.hold_exit(false);
  visitors_.release(false);

  Strings uncompiled;
  for (const auto& each : all_of_kind<protocol::Uncompiled>(start_)) uncompiled.push_back(each.path);
  if (has_ended) compile_into_cache(uncompiled, run_.request.invocation, std::min(usable_cores(), 16), visitors_);
  drop_what_is_spoilt();
  if (const auto why = why_not_prepare()) {
    if (why->id != ReasonId::setting)
      change_history(cache_, run_.request.command, [&](History& history) { history.why_none = why; });
  } else if (!is_a_slip) {
    if (!has_profile) profile_ = load_profile(cache_, run_.request.command).value_or(Profile());
    prepare_snapshot(has_ended);
  }
  imports_taken_in_ = all_of_kind<protocol::Import>(start_).size();
  if (has_ended && snapshot_) order_spare();
}

void Study::update_history(bool has_ended) {
  const Request& request = run_.request;
  const RunRecord outcome = outcome_of(events_, run_.history.spare_seconds);
  const bool is_whole = has<protocol::Observing>(start_) || has<protocol::Resumed>(start_);
  was_edited_ = run_.inputs.code != run_.history.code;
  history_ = change_history(cache_, request.command, [&](History& history) {
    if (history.title.empty()) history = run_.history;  // which another machine may have shared
    history.title = title_of(request.invocation);
    history.python = request.invocation.executable;
    history.last_run = outcome;
    history.runs += has_ended ? 1 : 0;
    if (is_jupyter_kernel(request.invocation))  // which cannot start again by itself
      std::erase_if(history.uses,
                    [failed = failed_snapshots(events_)](const auto& use) { return failed.contains(use.snapshot); });
    if (why_observe_afresh(start_)) history.uses.clear();
    if (!is_whole) return;
    note_users_files(history, start_, request.invocation);
    if (has_ended || !mapped_files_.empty()) note_mapped_files(history, mapped_files_, start_, request.invocation);
    inputs_ = inputs_of(request.invocation, history, run_.began_ns);
    history.code = inputs_.code;
    history.serves_network = has<protocol::Listened>(start_) || (history.serves_network && !(was_edited_ && has_ended));
    if (!has_ended) return;
    learn_lessons(history.lessons, events_, request.environment(), was_edited_);
    learn_gpu_use(history, start_, decided_.served_by == ServedBy::spare, was_edited_);
    const bool is_same_run = !was_edited_ && decided_.served_by != ServedBy::none;
    if (!is_same_run || history.runs % 10 == 0) history.spare_ceiling = {};
    if (static_cast<double>(wall_clock_ns() - run_.began_ns) / 1e9 > request.settings.long_run_s)
      lower(history.gpu_ceiling, {Level::fork, {ReasonId::long_run}});
  });
  count_run(cache_, request.is_child ? "" : history_.title, outcome, request.command, has_ended);
}

bool Study::update_profile() {
  const bool has_learned = decided_.served_by == ServedBy::none
                               ? has<protocol::Observing>(start_)
                               : history_.uses_gpu || run_.history.uses_gpu || has_outgrown_snapshot(start_);
  if (!has_learned) return false;
  profile_ = change_profile(cache_, run_.request.command, [&](Profile& profile) {
    add_to_profile(profile, start_, decided_.served_by);
    if (!history_.uses_gpu && has<protocol::Exited>(start_)) profile.driver.clear();
  });
  return true;
}

// A snapshot that is damaged, or whose installed files have changed, can serve no command again. But what is amiss on
// one machine may be well on the others that share it.
void Study::drop_what_is_spoilt() {
  const Reason& why = decided_.why;
  const bool is_outdated =
      (why.id == ReasonId::file_changed && why.subject.starts_with('/')) || why.id == ReasonId::packages_changed;
  const bool is_amiss_here = is_outdated || has<protocol::ResumeFailed>(start_);
  if (decided_.snapshot.empty() || (!is_amiss_here && why.id != ReasonId::snapshot_damaged)) return;
  const Store store(run_.request.invocation);
  const bool is_amiss_everywhere = !is_amiss_here || (is_outdated && remote_filesystem(why.subject));
  if (is_amiss_everywhere || !store.shelf_of(decided_.snapshot).is_remote()) store.drop(decided_.snapshot);
  release(runtime_folder(run_.request.environment()), {.templates = {decided_.snapshot}});
}

std::optional<Reason> Study::why_not_prepare() const {
  const Request& request = run_.request;
  if (request.settings.ceiling.level == Level::plain) return request.settings.ceiling.why;
  if (decided_.served_by != ServedBy::none) return why_observe_afresh(start_);
  if (!has<protocol::Observing>(start_)) return Reason{ReasonId::not_python, request.invocation.name};
  if (const auto* obstacle = last_of_kind<protocol::Unrepeatable>(start_))
    return Reason{ReasonId::start_up_code, "", "", obstacle->what};
  if (has_little_to_gain(start_, request)) return Reason{ReasonId::little_to_gain};
  // What failed once will most likely fail again.
  const bool has_just_failed = history_.why_none && history_.why_none->id == ReasonId::build_failed && !was_edited_;
  return has_just_failed && history_.runs % 10 > 2 ? history_.why_none : std::nullopt;
}

std::optional<Snapshot> Study::open_served() const {
  if (decided_.served_by == ServedBy::none) return std::nullopt;
  auto found = Store(run_.request.invocation).open(decided_.snapshot);
  if (found.index() != 0) found = fetch_template(run_.keeper, decided_.snapshot, run_.request.settings.template_idle_s);
  return found.index() == 0 ? std::optional(std::move(std::get<Snapshot>(found))) : std::nullopt;
}

void Study::prepare_snapshot(bool has_ended) {
  const Request& request = run_.request;
  std::optional<Snapshot> served = open_served();
  // It may have been replaced meanwhile, by this study or by that of the run before.
  Strings earlier = decided_.served_by != ServedBy::none ? profile_.imports : Strings();
  if (served) {
    earlier = served->manifest.imports;
    // What a late module imports cannot be had without what that module did first.
    std::erase_if(earlier, [&](const auto& name) { return std::ranges::count(profile_.imports, name) == 0; });
  }
  Wanted wanted{request,
                run_.keeper,
                plan_from(start_, earlier, history_.lessons),
                history_.serves_network,
                failed_snapshots(events_),
                has_ended ? 0 : 10};
  std::ranges::copy_if(profile_.files, std::back_inserter(wanted.plan.libraries), is_library_name);
  // A run that ended early does not show all that the next one needs, nor all the files that lead to its imports.
  const bool is_cut_short = served && !has_imported_all(start_, served->manifest.packages);
  for (const auto& path : is_cut_short ? run_.history.sources : Strings())
    wanted.plan.events.emplace_back(protocol::RanSource{path});
  const bool is_same_plan = served && is_of_plan(served->name, request.invocation, identity_of(wanted.plan));
  const bool may_have_less_late = (was_edited_ && !is_cut_short && !decided_.late.empty()) ||
                                  given_up(history_.lessons) != given_up(run_.history.lessons);
  const bool may_have_more = !(is_cut_short && has_failed(start_)) && is_outgrown(start_, request.invocation);
  const bool is_misplaced = served && !served->is_template && why_in_memory(request.settings, history_.serves_network);
  // Then it stays, for machines and shells of the other kind.
  const bool may_be_bettered = decided_.awaits_gpu || may_be_cured(decided_.late, request.environment());
  const bool will_do = served && !wanted.unsuitable.contains(served->name) && !is_misplaced && !may_be_bettered &&
                       (is_same_plan || (!may_have_more && !may_have_less_late));
  Strings replaced;
  if (snapshot_) replaced.push_back(snapshot_->name);
  if (served && !will_do && !may_be_bettered && !wanted.unsuitable.contains(served->name))
    replaced.push_back(served->name);
  if (decided_.why.id == ReasonId::snapshot_gone) replaced.push_back(decided_.snapshot);

  bool is_tried = will_do || first_failure(events_);
  if (will_do) {
    snapshot_ = std::move(served);
    const Store store(request.invocation);
    const Shelf& shelf = store.shelf_of(snapshot_->name);
    shelf.note_use(snapshot_->name);
    if (has<protocol::TouchedFile>(start_)) save_footprint(shelf, snapshot_->name, start_, request.invocation);
  } else if (!snapshot_ || has_news(events_) || history_.serves_network != snapshot_->is_template) {
    auto result = provide_snapshot(wanted, visitors_);
    auto* provided = std::get_if<Provided>(&result);
    history_ = change_history(cache_, request.command, [&](History& history) {
      if (provided == nullptr) history.why_none = std::get<Reason>(result);
      if (provided != nullptr && provided->is_new) history.why_in_memory = provided->why_in_memory;
    });
    if (provided == nullptr) return;
    is_tried |= provided->is_new;
    snapshot_ = std::move(provided->snapshot);
  } else {
    is_tried = true;
  }
  adopt_snapshot(request,
                 {snapshot_->name, snapshot_->is_template, is_tried ? inputs_.all : "", inputs_.arguments,
                  due_packages(events_, snapshot_->manifest.late)},
                 replaced);
}

void Study::order_spare() {
  const Request& request = run_.request;
  const Ceiling goal = decide_for_gpu(request, history_, run_.facts);
  if (goal.level <= Level::fork || profile_.driver.empty()) return;
  // The spare's guess was wrong, and what is right shows only in a run without one.
  if (const auto failure = first_failure(start_); failure && is_about_the_gpu(failure->id)) {
    change_history(cache_, request.command, [&](History& history) {
      history.recorded_code.clear();
      history.why_no_spare = failure;
    });
    return;
  }
  const GpuChoices choices = decided_.served_by == ServedBy::spare ? GpuChoices{run_.spares_choices}
                                                                   : gpu_choices(start_, request.environment());
  protocol::OrderSpare order{.command = request.command,
                             .snapshot = snapshot_->name,
                             .invocation = request.invocation,
                             .goal = goal,
                             .choices = choices.made,
                             .set_too_late = choices.too_late,
                             .sources = history_.sources,
                             .is_insistent = request.settings.spares == Wish::always,
                             .idle_s = request.settings.spare_idle_s};
  // The keeper takes the record over.
  const fs::path record = operator_record(request.environment(), request.command, journal_.id());
  if (FileStamp::of(record.c_str()).size > 0 && ::rename(record.c_str(), (record.native() + "-done").c_str()) == 0)
    order.record = record.native() + "-done";
  change_history(cache_, request.command, [&](History& history) {
    history.why_no_spare.reset();
    if (!order.record.empty()) history.recorded_code = inputs_.code;
  });
  for (int attempt = 0; attempt < 3; ++attempt) {  // a keeper may be leaving just as we call
    Channel keeper = run_.keeper.connect_or_start(KeeperAddress::For::spares);
    keeper.send(order, {snapshot_->file.get()});
    if (keeper.receive(now() + Seconds(10))) break;
  }
}

}  // namespace glowplug
