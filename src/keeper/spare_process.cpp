#include "keeper/spare_process.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "host/confinement.hpp"
#include "host/state_folders.hpp"
#include "prepare/probe.hpp"
#include "prepare/secrets.hpp"
#include "profile/store.hpp"

namespace glowplug {
namespace {

constexpr Seconds stage_limit{120};
constexpr Seconds between_surveys{0.5};

Reason failure(std::string detail) {
  return {.id = ReasonId::spare_failed, .detail = std::move(detail)};
}

}  // namespace

SpareOrder::~SpareOrder() {
  if (!details.record.empty()) ::unlink(details.record.c_str());
}

SpareProcess::SpareProcess(Reaper& reaper, SpareOrder& order)
    : reaper_(reaper), order_(order), goal_(order.details.goal) {
  const Invocation& invocation = order.details.invocation;
  const Environment environment(invocation.environment);
  try {
    cache_ = cache_folder(environment);
    profile_ = load_profile(cache_, order.details.command).value_or(Profile());
    if (profile_.devices.empty()) lower(goal_, {Level::fork, {ReasonId::no_context}});
    if (profile_.operators.empty() && order.details.record.empty())
      lower(goal_, {Level::context, {ReasonId::no_operators}});
    if (const auto refusal = why_no_driver(mps_control_file(environment, invocation.folder)))
      lower(goal_, {Level::fork, *refusal});
    goal_.level > Level::fork ? start() : retire(goal_.why);
  } catch (const Error& error) {
    retire(failure(error.what()));
  }
}

void SpareProcess::start() {
  const protocol::OrderSpare& details = order_.details;
  auto [door, their_door] = Channel::make_pair();
  auto [control, their_control] = Channel::make_pair();
  const Fd kept_door = private_copy(their_door.get());
  const Fd kept_control = private_copy(their_control.get());
  protocol::BeSpare role{
      .control = kept_control.get(), .door = kept_door.get(), .choices = details.choices, .sources = details.sources};
  Secrets secrets;
  const Environment harmless = secrets.take_from(details.invocation.environment, role.withheld);
  for (auto& choice : role.choices) secrets.take_from(choice);
  const Fd file = secrets.file();
  role.secrets = file.get();
  pid_ = start_python({details.invocation,
                       harmless,
                       protocol::Role::resume,
                       role,
                       {kept_door.get(), kept_control.get(), file.get()},
                       order_.snapshot.get()});
  door_ = door.release();
  control_ = std::move(control);
  monitor_.emplace(reaper_).ask();  // NVML starts while the driver does
  order(Stage::driver, protocol::StartDriver{profile_.driver, details.set_too_late});
}

bool SpareProcess::suits(const protocol::WantSpare& wish) const {
  return !is_gone() && wish.command == order_.details.command && wish.snapshot == order_.details.snapshot &&
         goal_.level <= wish.level;
}

void SpareProcess::note_in_history(const std::function<void(History&)>& change) const {
  try {
    if (!load_history(cache_, order_.details.command).title.empty())
      change_history(cache_, order_.details.command, change);
  } catch (const Error&) {
    return;
  }
}

void SpareProcess::note_in_profile(const std::function<void(Profile&)>& change) {
  change(profile_);
  try {
    change_profile(cache_, order_.details.command, change);
  } catch (const Error&) {
    return;
  }
}

void SpareProcess::enter(Stage stage) {
  stage_ = stage;
  deadline_ = now() + (stage == Stage::idle ? Seconds(order_.details.idle_s) : stage_limit);
  next_survey_.reset();
  if (stage == Stage::asking_leave || stage == Stage::measuring) next_survey_ = now();
  if (stage == Stage::idle) next_survey_ = now() + between_surveys;
}

void SpareProcess::order(Stage stage, const protocol::Message& message) {
  control_.send(message);
  enter(stage);
}

void SpareProcess::on_unfit(const protocol::Unfit& report) {
  const bool is_newly_struck = !report.struck.empty() && !profile_.struck_operators.contains(report.struck);
  if (is_newly_struck) {
    note_in_profile([&](Profile& profile) { profile.struck_operators.insert(report.struck); });
  } else {
    lower(order_.details.goal, report.ceiling);
    note_in_history([&](History& history) { lower(history.spare_ceiling, report.ceiling); });
  }
  is_worth_another_try_ = order_.details.goal.level > Level::fork;
  retire(report.ceiling.why);
}

void SpareProcess::on_report(const Received& report) {
  if (const auto* unfit = report.as<protocol::Unfit>()) return on_unfit(*unfit);
  if (const auto* digested = report.as<protocol::Digested>()) {
    note_in_profile([&](Profile& profile) { profile.operators = digested->operators; });
    ::unlink(std::exchange(order_.details.record, {}).c_str());
  }
  const auto* done = report.as<protocol::StageDone>();
  if (done == nullptr) return;
  if (stage_ == Stage::driver) {
    for (const std::size_t device : profile_.devices)
      wanted_gpus_.push_back(device < done->gpus.size() ? done->gpus[device] : "");
    enter(Stage::asking_leave);
  } else if (stage_ == Stage::context && goal_.level == Level::rehearsed) {
    const Strings struck(profile_.struck_operators.begin(), profile_.struck_operators.end());
    order(Stage::rehearsal, protocol::Rehearse{order_.details.record, profile_.operators, struck, profile_.forks});
  } else {
    lower(goal_, {done->level, {ReasonId::no_operators}});
    note_in_history([&](History& history) { history.spare_seconds = done->seconds; });
    enter(Stage::measuring);
  }
}

void SpareProcess::decide_on_context(const std::vector<Gpu>& gpus) {
  const Neighbourhood around{wish(), is_another_user_logged_in()};
  for (const Gpu& gpu : gpus) {
    const auto refusal = why_no_context(gpu, around);
    if (!refusal) continue;
    // It may be a process that has just ended: NVML gives the memory and the list at different moments. So only a
    // second survey counts, and one that was asked for when the last run was off the GPU.
    const bool has_run_left = !reaper_.is_waiting() || now() - created_ > Seconds(5);
    if (std::exchange(is_next_refusal_final_, has_run_left)) return retire(refusal);
    next_survey_ = now() + Seconds(0.02);
    return;
  }
  before_context_ = gpus;
  gpus_ = wanted_gpus_;
  order(Stage::context,
        protocol::MakeContexts{{profile_.devices.begin(), profile_.devices.end()}, goal_.level == Level::context});
}

void SpareProcess::watch(const std::vector<Gpu>& gpus) {
  if (stage_ == Stage::measuring) {
    for (std::size_t index = 0; index < gpus.size(); ++index)
      gpu_memory_mib_ += tenancies_.emplace_back(before_context_[index], gpus[index], pid_).held_mib();
    enter(Stage::idle);
  }
  next_survey_ = now() + between_surveys;
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const auto refusal = tenancies_[index].why_leave(gpus[index], wish());
    if (refusal && refusal->id == ReasonId::gpu_small)
      note_in_history([&](History& history) { lower(history.spare_ceiling, {Level::fork, *refusal}); });
    if (refusal) return retire(refusal);
  }
}

void SpareProcess::on_survey(const GpuSurvey& survey) {
  if (stage_ != Stage::asking_leave && stage_ < Stage::measuring) return;
  std::vector<Gpu> gpus;
  for (const std::string& uuid : wanted_gpus_) {
    const Gpu* gpu = find_gpu(survey, uuid);
    if (gpu == nullptr) return retire(why_not_found(survey));
    gpus.push_back(*gpu);
  }
  stage_ == Stage::asking_leave ? decide_on_context(gpus) : watch(gpus);
}

void SpareProcess::advance() {
  while (const Received report = control_.try_receive()) on_report(report);
  if (!is_gone() && !control_ && stage_ == Stage::rehearsal)
    on_unfit({{Level::context, failure("it died in its rehearsal")}});
  if (!is_gone() && !control_) retire(failure("it has died"));
  if (monitor_ && next_survey_ && now() >= *next_survey_) {
    next_survey_.reset();
    monitor_->ask();
  }
  if (const auto survey = monitor_ ? monitor_->take_answer() : std::nullopt) on_survey(*survey);
  if (now() >= deadline_)
    retire(stage_ == Stage::idle ? Reason{.id = ReasonId::spare_left, .detail = "its idle time was over"}
                                 : failure("the driver did not answer"));
}

Instant SpareProcess::deadline() const {
  return std::min(deadline_, next_survey_.value_or(deadline_));
}

protocol::SpareOffer SpareProcess::offer() const {
  return {.pid = pid_, .goal = goal_, .choices = order_.details.choices, .argv = order_.details.invocation.argv};
}

Fd SpareProcess::take_door() {
  stage_ = Stage::gone;
  return std::move(door_);
}

void SpareProcess::retire(const std::optional<Reason>& why) {
  if (is_gone()) return;
  reaper_.kill(pid_);
  control_.close();
  door_.reset();
  monitor_.reset();
  stage_ = Stage::gone;
  if (why) note_in_history([&](History& history) { history.why_no_spare = why; });
}

protocol::Resident SpareProcess::resident() const {
  const ProcessState process = process_state(pid_).value_or(ProcessState());
  return {.is_spare = true,
          .pid = pid_,
          .snapshot = order_.details.snapshot,
          .python = order_.details.invocation.executable,
          .state = is_preparing() ? "preparing" : std::string(name_of(goal_.level)),
          .memory_mib = process.resident_mib,
          .gpu_memory_mib = gpu_memory_mib_,
          .expires_in_s = is_preparing() ? order_.details.idle_s : (deadline_ - now()).count(),
          .idle_s = (now() - created_).count(),
          .cpu_s = process.cpu_seconds,
          .gpus = gpus_};
}

}  // namespace glowplug
