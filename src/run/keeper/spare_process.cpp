#include "run/keeper/spare_process.hpp"

#include "base/process.hpp"
#include "host/confinement.hpp"

namespace glowplug {
namespace {

constexpr Seconds stage_limit{120};
constexpr Seconds between_surveys{0.5};

}  // namespace

SpareProcess::SpareProcess(Workshop& workshop, std::shared_ptr<CommandState> command,
                           std::shared_ptr<TemplateProcess> parent)
    : workshop_(workshop),
      command_(std::move(command)),
      parent_(std::move(parent)),
      request_(command_->last_request),
      goal_(judge_gpu_use(command_->profile, request_)) {
  const Profile& profile = command_->profile;
  goal_.lower_to(command_->spare_ceiling);
  if (profile.devices.empty()) goal_.lower_to(Level::fork, "the program asks about GPUs but puts nothing on one");
  if (profile.operators.empty() && command_->record.empty())
    goal_.lower_to(Level::context, "the program runs no operators that can be rehearsed");
  if (const auto refusal = why_no_driver(mps_control_file(request_.environment, request_.folder))) {
    retire(explain(*refusal));
    return;
  }
  auto [door, their_door] = Channel::make_pair();
  auto [control, their_control] = Channel::make_pair();
  door_ = door.release();
  control_ = std::move(control);
  parent_->fork({their_door.get(), their_control.get()});
  if (goal_.level > Level::fork) monitor_.emplace(workshop_).ask();  // NVML starts while the driver does
  order(Stage::driver, Message("driver").add("library", profile.driver).add_all("env", request_.environment.entries()));
}

bool SpareProcess::is_for(const CommandState& command, const TemplateProcess& parent) const {
  return command_.get() == &command && parent_.get() == &parent;
}

void SpareProcess::enter(Stage stage) {
  stage_ = stage;
  deadline_ = now() + (stage == Stage::idle ? Seconds(request_.settings.spare_idle_s) : stage_limit);
  next_survey_.reset();
  if (stage == Stage::asking_leave || stage == Stage::measuring) next_survey_ = now();
  if (stage == Stage::idle && gpus_.empty()) monitor_.reset();
  if (stage == Stage::idle && monitor_) next_survey_ = now() + between_surveys;
}

void SpareProcess::order(Stage stage, Message message) {
  // What the program sets before an import is in the template, and the import's guard checks it.
  for (const auto& name : command_->profile.written_variables) {
    if (!parent_->guards().variables.contains(name) || stage == Stage::driver) message.add("written", name);
  }
  const bool is_last = stage == (goal_.level == Level::rehearsed ? Stage::rehearsal : Stage::context);
  control_.send(message.add("is_last", is_last ? 1 : 0));
  enter(stage);
}

void SpareProcess::rehearse() {
  const Profile& profile = command_->profile;
  Message message("rehearse");
  message.add("record", command_->record.string()).add_all("operator", profile.operators);
  order(Stage::rehearsal,
        message.add_all("struck", profile.struck_operators).add("children_may_train", profile.forks ? 1 : 0));
}

void SpareProcess::on_report(const Message& report) {
  Profile& profile = command_->profile;
  if (report.kind() == "hello") pid_ = static_cast<pid_t>(report.number("pid"));
  if (report.kind() == "operators") {
    profile.operators = report.all("operator");
    command_->replace_record({});
    command_->save();
  }
  if (report.kind() == "unfit") {
    const Level ceiling = parse_level(report.text("ceiling")).value_or(Level::fork);
    const bool is_newly_struck =
        !report.text("struck").empty() && profile.struck_operators.insert(report.text("struck")).second;
    if (!is_newly_struck) command_->spare_ceiling.lower_to(std::min(ceiling, Level::context), report.text("why"));
    command_->save();
    command_->wants_spare = true;
    retire(report.text("why"));
  }
  if (report.kind() != "done") return;
  if (stage_ == Stage::driver) {
    const Strings visible = report.all("gpu");
    for (const std::size_t device : profile.devices)
      wanted_gpus_.push_back(device < visible.size() ? visible[device] : "");
    enter(monitor_ ? Stage::asking_leave : Stage::idle);
  } else if (stage_ == Stage::context && goal_.level == Level::rehearsed) {
    rehearse();
  } else {
    goal_.lower_to(parse_level(report.text("level")).value_or(Level::fork),
                   "the program runs no operators that can be rehearsed");
    enter(Stage::measuring);
  }
}

Neighbourhood SpareProcess::look_around() const {
  const std::string batch = batch_job_variable(request_.environment);
  return {.spares = request_.settings.spares,
          .batch_variable = batch.empty() ? ci_variable(request_.environment) : batch,
          .is_another_user_logged_in = is_another_user_logged_in()};
}

void SpareProcess::decide_on_context(const std::vector<Gpu>& gpus) {
  const Neighbourhood around = look_around();
  for (const Gpu& gpu : gpus) {
    const auto refusal = why_no_context(gpu, around);
    if (!refusal) continue;
    if (!workshop_.dying.empty() && now() - created_ < Seconds(5)) {
      next_survey_ = now() + Seconds(0.02);  // it may be the run that has just ended, not yet off the GPU
      return;
    }
    if (!may_keep_driver(*refusal)) return retire(explain(*refusal));
    goal_.lower_to(Level::fork, explain(*refusal));
  }
  if (goal_.level == Level::fork) return enter(Stage::idle);
  before_context_ = gpus;
  gpus_ = wanted_gpus_;
  order(Stage::context, Message("context").add_all("device", command_->profile.devices));
}

void SpareProcess::watch(const std::vector<Gpu>& gpus) {
  if (stage_ == Stage::measuring) {
    for (std::size_t index = 0; index < gpus.size(); ++index)
      gpu_memory_mib_ += tenancies_.emplace_back(before_context_[index], gpus[index], pid_).held_mib();
    enter(Stage::idle);
  }
  next_survey_ = now() + between_surveys;
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const auto refusal = tenancies_[index].why_leave(gpus[index], request_.settings.spares);
    if (!refusal) continue;
    if (refusal->id == Refusal::Id::gpu_small) command_->spare_ceiling.lower_to(Level::fork, explain(*refusal));
    return retire(explain(*refusal));
  }
}

void SpareProcess::on_survey(const GpuSurvey& survey) {
  if (stage_ != Stage::asking_leave && stage_ < Stage::measuring) return;
  std::vector<Gpu> gpus;
  for (const std::string& uuid : wanted_gpus_) {
    const Gpu* gpu = find_gpu(survey, uuid);
    if (gpu == nullptr) return retire(why_not_found(survey).evidence);
    gpus.push_back(*gpu);
  }
  stage_ == Stage::asking_leave ? decide_on_context(gpus) : watch(gpus);
}

void SpareProcess::advance() {
  while (const auto report = control_.try_receive()) on_report(*report);
  if (!is_gone() && !control_) {
    pid_ = 0;
    if (stage_ == Stage::rehearsal) command_->spare_ceiling.lower_to(Level::context, "a spare died in its rehearsal");
    retire("the spare has died");
  }
  if (monitor_ && next_survey_ && now() >= *next_survey_) {
    next_survey_.reset();
    monitor_->ask();
  }
  if (const auto survey = monitor_ ? monitor_->take_answer() : std::nullopt) {
    if (monitor_->fd() < 0) monitor_.reset();
    on_survey(*survey);
  }
  if (now() >= deadline_)
    retire(stage_ == Stage::idle ? "the spare had left after its idle time" : "the driver did not answer the spare");
}

Instant SpareProcess::deadline() const {
  return std::min(deadline_, next_survey_.value_or(deadline_));
}

Fd SpareProcess::take_door() {
  if (is_preparing()) command_->why_no_spare = "the spare was still being prepared";
  stage_ = Stage::gone;
  return std::move(door_);
}

void SpareProcess::retire(const std::string& why) {
  if (is_gone()) return;
  workshop_.kill(pid_);
  control_.close();
  door_.reset();
  monitor_.reset();
  stage_ = Stage::gone;
  if (!why.empty()) command_->why_no_spare = why;
}

Holding SpareProcess::holding() const {
  const ProcessState process = process_state(pid_).value_or(ProcessState());
  return {.is_spare = true,
          .pid = pid_,
          .memory_mib = process.resident_mib,
          .gpu_memory_mib = gpu_memory_mib_,
          .expires_in_s = is_preparing() ? request_.settings.spare_idle_s : (deadline_ - now()).count(),
          .idle_s = (now() - created_).count(),
          .cpu_s = process.cpu_seconds,
          .state = is_preparing() ? "preparing" : name_of(goal_.level),
          .python = request_.python.executable,
          .gpus = gpus_};
}

}  // namespace glowplug
