#include "client/status.hpp"

#include <algorithm>
#include <map>

#include "client/offspring.hpp"
#include "client/run.hpp"
#include "host/state_folders.hpp"
#include "prepare/residents.hpp"
#include "profile/command_id.hpp"
#include "profile/history.hpp"

namespace glowplug {
namespace {

Explanation explain_history(const History& history) {
  Explanation explanation{history.title, history.last_run, !history.uses.empty()};
  if (!explanation.run) return explanation;
  std::vector<Reason>& reasons = explanation.run->reasons;
  // What the preparer has found since says more than that nothing was ready.
  const bool was_unprepared = reasons[0].id == ReasonId::first_run || reasons[0].id == ReasonId::not_built_yet;
  if (history.why_none && was_unprepared) {
    const std::optional<double> seconds = reasons[0].seconds;
    reasons[0] = *history.why_none;
    reasons[0].seconds = seconds;
  }
  if (history.why_in_memory && std::ranges::count(reasons, history.why_in_memory->id, &Reason::id) == 0)
    reasons.push_back(*history.why_in_memory);
  return explanation;
}

// A program often spends its time waiting for them.
Explanation with_children(Explanation explanation, const std::string& command, const Environment& environment) {
  constexpr double least_seconds = 0.1;
  if (!explanation.run) return explanation;
  std::vector<Reason>& reasons = explanation.run->reasons;
  for (const auto& id : offspring_of(command, environment)) {
    const Explanation child = explain_history(load_history(cache_folder(environment), id));
    for (Reason reason : child.run.value_or(RunRecord()).reasons) {
      if (reason.seconds < least_seconds) continue;
      reason.place += (reason.place.empty() ? "in its child " : ", in its child ") + child.title;
      const auto is_cheaper = [&](const Reason& other) { return other.seconds < reason.seconds; };
      reasons.insert(std::ranges::find_if(reasons, is_cheaper), reason);
    }
  }
  return explanation;
}

}  // namespace

Status current_status(const Environment& environment) {
  const fs::path cache = cache_folder(environment);
  std::map<std::string, Strings> commands;
  for (const History& history : load_all_histories(cache)) {
    for (const auto& use : history.uses) commands[use.snapshot].push_back(history.title);
  }
  Status status{.tally = load_tally(cache), .hold = current_hold(environment)};
  const Store store(environment);
  for (const auto& name : store.names()) {
    auto found = store.open(name);
    if (auto* snapshot = std::get_if<Snapshot>(&found))
      status.snapshots.push_back(
          {store.path_of(name), size_in_mib(snapshot->file.get()), std::move(snapshot->manifest), commands[name]});
  }
  for (auto& resident : list_residents(runtime_folder(environment)))
    status.residents.push_back({resident, commands[resident.snapshot]});
  return status;
}

Explanation explain_last_run(const Strings& command) {
  const Environment environment = Environment::current();
  const fs::path cache = cache_folder(environment);
  wait_for_learning(runtime_folder(environment));
  if (command.empty()) {
    const protocol::Tally tally = load_tally(cache);
    const History history = tally.last_command.empty() ? History() : load_history(cache, tally.last_command);
    return history.last_run ? with_children(explain_history(history), tally.last_command, environment)
                            : Explanation{tally.last_title, tally.last_run};
  }
  const auto asked = request_for(command);
  const auto* request = std::get_if<Request>(&asked);
  if (request == nullptr) return {command.front(), plain_because(std::get<Reason>(asked))};
  Explanation explanation = explain_history(load_history(cache, request->command));
  explanation.title = title_of(request->invocation);
  return with_children(explanation, request->command, environment);
}

}  // namespace glowplug
