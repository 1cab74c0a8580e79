#include "run/keeper/preparations.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.hpp"

namespace glowplug {
namespace {

using State = TemplateProcess::State;

constexpr std::size_t most_commands_in_memory = 200;

constexpr Seconds kernel_settling_time{2};

// No edit tells when a notebook's lessons are out of date, so only a guard that fails a second time teaches one.
bool is_forgiven(CommandState& command, const Request& request, const Message& journal) {
  return request.is_kernel() && journal.has("guard") && command.forgiven.insert(journal.text("guard")).second;
}

}  // namespace

Run Preparations::begin_run(Request request) {
  if (commands_.size() > most_commands_in_memory) {
    commands_.erase(std::ranges::min_element(commands_, {}, [](const auto& entry) { return entry.second->last_used; }));
  }
  const std::string id = request.command_id();
  auto& command = commands_[id];
  if (!command) command = std::make_shared<CommandState>(id, request);
  command->last_used = now();
  Sources sources = command->scan_sources(request);
  if (auto process = command->template_from_import(workshop_, request, sources)) templates_.push_back(process);
  return {
      .request = std::move(request), .command = command, .journal = Journal::create(), .sources = std::move(sources)};
}

Ceiling Preparations::choose_template(Run& run) {
  CommandState& command = *run.command;
  const Settings& settings = run.request.settings;
  if (settings.ceiling.level == Level::plain) return settings.ceiling;
  if (settings.max_templates < 1) return {Level::plain, "max_templates is 0"};
  if (command.profile.is_long) return {Level::plain, "the last run was so long that seconds do not matter"};
  std::optional<std::string> objection;
  for (const auto& preparation : command.preparations) {
    TemplateProcess& process = *preparation.process;
    Ceiling ceiling =
        judge_changes(command.profile, run.sources, process.guards(), preparation.learned_from, run.request);
    if (process.is_preparing()) ceiling = {Level::plain, "the template was still being prepared"};
    if (const std::string why = broken_guard(process.guards(), process.request(), run.request); !why.empty())
      ceiling = {Level::plain, why};
    if (ceiling.level > Level::plain && process.state() == State::ready) {
      run.parent = preparation.process;
      return ceiling;
    }
    if (!objection) objection = process.state() == State::gone ? process.why_gone() : ceiling.why;
  }
  return {Level::plain,
          objection.value_or(command.profile.obstacle.empty() ? command.why_no_template : command.profile.obstacle)};
}

Offer Preparations::offer(Run& run) {
  CommandState& command = *run.command;
  run.parent.reset();
  Offer offer{.ceiling = choose_template(run)};
  const bool is_stale =
      has_been_edited(command.profile, run.sources) || command.recorded_arguments != run.request.python.argv;
  const bool may_rehearse = run.request.settings.ceiling.level == Level::rehearsed && !run.request.is_kernel();
  if (run.record.empty() && may_rehearse && (!run.parent || is_stale)) {
    run.record = workshop_.runtime / fmt::format("operators-{}-{}", ::getpid(), ++records_);
  }
  if (run.parent) {
    run.parent->keep_for(run.request.settings);
    offer.patience = std::max(Seconds(2), run.parent->build_time());
    Ceiling for_gpu = judge_gpu_use(command.profile, run.request);
    for_gpu.lower_to(offer.ceiling);
    offer.ceiling = for_gpu;
  }

  const bool fits = spare_ && run.parent && spare_->is_for(command, *run.parent) && offer.ceiling.level > Level::fork &&
                    spare_->goal().level <= offer.ceiling.level;
  if (fits) {
    offer.ceiling.lower_to(spare_->goal());
    offer.door = spare_->take_door();
    run.has_spare = true;
    run.spare_pid = spare_->pid();
    spare_.reset();
    return offer;
  }
  // The run may need all of the GPU, and the next spare will be for it anyway.
  if (spare_ && !command.profile.driver.empty()) {
    spare_->retire("the spare had made way for another run");
    spare_.reset();
  }
  if (!run.parent) return offer;
  offer.ceiling.lower_to(Level::fork,
                         command.spare_ceiling.level == Level::fork ? command.spare_ceiling.why : command.why_no_spare);
  auto [door, their_door] = Channel::make_pair();
  run.parent->fork({their_door.get()});
  offer.door = door.release();
  return offer;
}

void Preparations::declined(Run& run, const std::string& why, bool is_spent) {
  if (std::exchange(run.has_spare, false)) {
    run.command->why_no_spare = why;
    if (is_spent && process_state(run.spare_pid)) workshop_.kill(run.spare_pid);
  } else if (run.parent && is_spent) {
    run.parent->retire(why);
  } else {
    run.request.settings.ceiling = {Level::plain, why};
  }
}

void Preparations::look_in_on(Run& run) {
  for (const auto& each : run.command->preparations) each.process->keep_for(run.request.settings);
  if (run.parent) run.parent->keep_for(run.request.settings);
  const std::size_t bytes = run.journal.size();
  if (std::exchange(run.journal_bytes_seen, bytes) == bytes && now() < run.settled_at.value_or(Instant::max())) return;
  const Message journal = run.journal.read();
  const std::size_t imports = journal.all("loaded").size();
  if (std::exchange(run.imports_seen, imports) != imports) run.settled_at = now() + kernel_settling_time;
  const bool is_busy = (run.draft && run.draft->is_preparing()) || journal.has("guard");
  if (!run.settled_at || now() < *run.settled_at || is_busy) return;
  run.settled_at.reset();
  learn_from(run);
}

void Preparations::learn_from(Run& run) {
  CommandState& command = *run.command;
  Message journal = run.journal.read();
  if (!journal.has("started")) {
    if (!run.parent)
      command.profile.obstacle = "this Python did not load glowplug's agent; it needs CPython 3.8 to 3.14";
    return command.save();
  }
  const bool was_observed = !run.parent || journal.has("restarted");
  const bool was_edited = has_been_edited(command.profile, run.sources);
  for (const auto& path : journal.all("source")) {
    if (run.sources.contains(real_path(path))) continue;
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) continue;  // generated, and gone with the run
    // A file that changed during the run is remembered as empty, so that all of it counts as new next time.
    const bool is_as_it_ran =
        std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec) <=
        run.began_at.time_since_epoch();
    run.sources[real_path(path)] = is_as_it_ran ? scan_source_file(path) : SourceFacts{.digest = "unknown"};
  }
  learn_sources(command.profile, run.sources);
  if (is_forgiven(command, run.request, journal)) {
    command.why_no_template = "in the last kernel " + journal.text("guard");
    return command.preparations.clear();
  }
  learn(command.profile, journal, was_observed);
  if (was_edited && journal.has("gpu_unused")) command.profile.driver.clear();
  command.profile.is_long = !run.request.is_kernel() && (now() - run.began).count() > run.request.settings.long_run_s;
  command.last_request = run.request;

  if (was_observed) command.spare_ceiling = {};
  if (!run.record.empty()) command.recorded_arguments = run.request.python.argv;
  if (journal.has("guard")) command.recorded_arguments.reset();
  std::error_code ignored;
  if (!run.record.empty() && fs::file_size(run.record, ignored) > 0 && !ignored)
    command.replace_record(std::exchange(run.record, {}));
  if (journal.has("guard") && journal.text("lesson") == "rerecord" && !was_observed) command.profile.operators.clear();
  if ((was_observed && was_edited) || contains(journal.text("lesson"), "stop_at")) command.preparations.clear();
  prepare_template(run, journal, was_observed);
  if (!command.profile.driver.empty()) {
    heir_ = run.command;
    command.wants_spare = true;
    command.why_no_spare = "the spare was not ready yet";
  }
  command.save();
}

void Preparations::prepare_template(Run& run, const Message& journal, bool was_observed) {
  CommandState& command = *run.command;
  const Request& request = run.request;
  const Seconds run_time = now() - run.began;
  if (journal.has("obstacle")) return command.preparations.clear();
  if (request.settings.ceiling.level == Level::plain || command.profile.is_long || request.settings.max_templates < 1) {
    if (journal.has("uncompiled"))
      templates_.push_back(
          std::make_shared<TemplateProcess>(workshop_, request, std::nullopt, journal.all("uncompiled"), run_time));
    return;
  }

  std::shared_ptr<TemplateProcess> forerunner = run.draft ? run.draft : was_observed ? nullptr : run.parent;
  auto used = std::ranges::find(command.preparations, forerunner, &CommandState::Preparation::process);
  if (!was_observed && used == command.preparations.end()) {  // a larger one has taken its place during the run
    used = command.preparation_for(request);
    if (used != command.preparations.end()) forerunner = used->process;
  }
  Plan earlier;
  if (!was_observed && used != command.preparations.end()) {
    used->learned_from = request;
    earlier = used->plan;
    const Strings planned = earlier.imports();
    const auto is_planned = [&](const std::string& name) { return std::ranges::count(planned, name) > 0; };
    if (std::ranges::all_of(journal.all("loaded"), is_planned)) return;
  }
  Plan plan = Plan::from_journal(journal, command.profile.not_preloaded_from, earlier);
  const auto can_be_shared = [&](const auto& process) {
    return process->identity() == plan.identity() &&
           broken_guard(process->guards(), process->request(), request).empty() &&
           (process->is_preparing() || process->check_freshness(request));
  };
  const auto shared = std::ranges::find_if(templates_, can_be_shared);
  const auto process = shared != templates_.end() ? *shared
                                                  : templates_.emplace_back(std::make_shared<TemplateProcess>(
                                                        workshop_, request, plan, journal.all("uncompiled"), run_time));
  process->watch_too(journal.all("module"));
  process->keep_for(request.settings);
  std::erase_if(command.preparations, [&](const auto& each) {
    const bool is_outgrown = each.process == forerunner && !process->is_preparing();
    return each.process == process || is_outgrown || each.process->state() == State::gone;
  });
  command.preparations.push_front({process, request, std::move(plan), process->is_preparing() ? forerunner : nullptr});
  run.draft = process;
}

void Preparations::make_spare() {
  CommandState& command = *heir_;
  const Request& request = command.last_request;
  const auto preparation = command.preparation_for(request);
  const bool is_allowed = judge_gpu_use(command.profile, request).level > Level::fork &&
                          command.spare_ceiling.level > Level::fork && !command.profile.is_long;
  if (is_allowed && preparation != command.preparations.end() && preparation->process->is_preparing()) return;
  command.wants_spare = false;
  if (!is_allowed || preparation == command.preparations.end()) return;
  if (spare_) spare_->retire("the spare had made way for another command's");
  spare_ = std::make_unique<SpareProcess>(workshop_, heir_, preparation->process);
  if (spare_->is_gone()) spare_.reset();
}

std::vector<Message> Preparations::advance(bool may_make_spare) {
  std::vector<Message> news;
  for (const auto& process : templates_) {
    const bool was_preparing = process->is_preparing();
    std::ranges::move(process->advance(), std::back_inserter(news));
    if (was_preparing && !process->is_preparing()) on_template_built(*process);
  }
  // A template that only this list still holds is of use to no command.
  std::erase_if(templates_, [](const auto& each) {
    return each->state() == State::gone || (each.use_count() == 1 && each->state() == State::ready);
  });
  if (spare_) {
    const bool had_claimed_gpus = spare_->has_claimed_gpus();
    if (spare_->parent().state() == State::gone) spare_->retire(spare_->parent().why_gone());
    spare_->advance();
    if (!had_claimed_gpus && spare_->has_claimed_gpus()) growth_ = heir_->last_request.settings;
    if (spare_->is_gone()) spare_.reset();
  }
  if (heir_ && heir_->wants_spare && may_make_spare) make_spare();
  return news;
}

void Preparations::on_template_built(const TemplateProcess& process) {
  growth_ = process.request().settings;
  for (const auto& [id, command] : commands_) {
    const auto own =
        std::ranges::find_if(command->preparations, [&](const auto& each) { return each.process.get() == &process; });
    if (own == command->preparations.end()) continue;
    command->profile.obstacle = process.why_gone();
    const auto outgrown = process.state() != State::ready ? nullptr : std::exchange(own->replaces, nullptr);
    std::erase_if(command->preparations,
                  [&](const auto& each) { return each.process == outgrown && outgrown.get() != &process; });
    Strings& files = command->profile.files;
    const std::set<std::string> known(files.begin(), files.end());
    std::ranges::copy_if(process.libraries(), std::inserter(files, files.begin()),
                         [&](const auto& path) { return !known.contains(path); });
    command->save();
  }
}

void Preparations::release(pid_t pid) {
  if (spare_ && spare_->pid() == pid) spare_->retire("the spare had made way for a newer one on the same GPU");
  for (const auto& process : templates_) {
    if (process->pid() == pid)
      process->retire("the template had left, to keep within max_templates and max_template_memory_mib");
  }
}

void Preparations::release_all() {
  spare_.reset();
  heir_.reset();
  for (const auto& process : templates_) process->retire("glowplug was stopped");
  templates_.clear();
  commands_.clear();
}

bool Preparations::is_preparing() const {
  return (spare_ && spare_->is_preparing()) || growth_ ||
         std::ranges::any_of(templates_, &TemplateProcess::is_preparing);
}

std::vector<int> Preparations::fds() const {
  std::vector<int> fds = spare_ ? spare_->fds() : std::vector<int>();
  for (const auto& process : templates_) std::ranges::copy(process->fds(), std::back_inserter(fds));
  return fds;
}

Instant Preparations::deadline() const {
  Instant first = spare_ ? spare_->deadline() : Instant::max();
  for (const auto& process : templates_) first = std::min(first, process->deadline());
  return first;
}

std::vector<Holding> Preparations::holdings() const {
  std::vector<Holding> holdings;
  for (const auto& process : templates_) holdings.push_back(process->holding());
  if (spare_) holdings.push_back(spare_->holding());
  std::erase_if(holdings, [](const Holding& holding) { return holding.pid == 0; });
  return holdings;
}

}  // namespace glowplug
