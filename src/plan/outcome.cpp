#include "plan/outcome.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "plan/learn.hpp"

namespace glowplug {
namespace {

// Less is not worth anyone's attention.
constexpr double least_named_seconds = 0.02;

// One reason for each module that keeps others late, and one for all that is new.
std::vector<Reason> costs_of_imports(const Events& start, const std::vector<protocol::Late>& late) {
  std::map<std::string, std::string> places;
  for (const auto& import : all_of_kind<protocol::Import>(start)) places.emplace(import.name, import.place);
  std::map<std::string, Reason> by_cause;
  for (const auto& took : all_of_kind<protocol::ImportTook>(start)) {
    const protocol::Late* cause = late_around(took.name, late);
    for (int hops = 0; cause != nullptr && !cause->because_of.empty() && hops < 16; ++hops) {
      const protocol::Late* deeper = late_around(cause->because_of, late);
      if (deeper != nullptr) cause = deeper;
    }
    const Reason fresh = cause != nullptr
                             ? Reason{ReasonId::late_module, took.name, cause->module, cause->why, places[took.name], 0}
                             : Reason{ReasonId::new_import, took.name, took.name, "", places[took.name], 0};
    Reason& reason = by_cause.emplace(cause != nullptr ? cause->module : "", fresh).first->second;
    const double before = *reason.seconds;
    if (took.seconds > before) reason = fresh;
    reason.seconds = before + took.seconds;
  }
  std::vector<Reason> reasons;
  for (const auto& [cause, reason] : by_cause) {
    if (*reason.seconds >= least_named_seconds) reasons.push_back(reason);
  }
  return reasons;
}

}  // namespace

bool is_about_the_gpu(ReasonId id) {
  return id > ReasonId::no_gpu;
}

const protocol::Late* late_around(const std::string& module, const std::vector<protocol::Late>& late) {
  const auto found = std::ranges::find_if(
      late, [&](const auto& each) { return module == each.module || module.starts_with(each.module + "."); });
  return found != late.end() ? &*found : nullptr;
}

std::optional<Reason> first_failure(const Events& journal) {
  const Reason* risk = nullptr;
  for (const auto& event : journal) {
    if (const auto* failure = std::get_if<protocol::GuardFailed>(&event)) return failure->why;
    if (const auto* open = std::get_if<protocol::AtRisk>(&event)) risk = &open->why;
    if (risk != nullptr && std::holds_alternative<protocol::Restarted>(event)) return *risk;
  }
  return std::nullopt;
}

RunRecord outcome_of(const Events& journal, std::optional<double> spare_seconds) {
  const Events start = last_start(journal);
  const auto* decided = last_of_kind<protocol::Decided>(start);
  if (decided == nullptr) return {.reasons = {{ReasonId::own_failure}}};
  RunRecord run{decided->level, decided->served_by, {decided->why}};
  if (const auto* failure = last_of_kind<protocol::ResumeFailed>(start)) {
    const std::string cause =
        failure->error != 0 ? std::string(": ") + std::strerror(static_cast<int>(failure->error)) : "";
    run = {.reasons = {{ReasonId::resume_failed, failure->path, "", failure->why + cause}}};
  }
  if (run.level == Level::plain) {
    if (has<protocol::Observing>(start)) run.reasons[0].seconds = 0;
    for (const auto& took : all_of_kind<protocol::ImportTook>(start)) *run.reasons[0].seconds += took.seconds;
    return run;
  }
  if (run.level == Level::fork && is_about_the_gpu(decided->why.id)) run.reasons[0].seconds = spare_seconds;
  if (const auto failure = first_failure(start)) run.reasons.insert(run.reasons.begin(), *failure);
  std::ranges::copy(costs_of_imports(start, decided->late), std::back_inserter(run.reasons));
  const auto* teardown = last_of_kind<protocol::ToreDown>(start);
  if (teardown != nullptr && teardown->why.seconds >= least_named_seconds) run.reasons.push_back(teardown->why);
  std::ranges::stable_sort(run.reasons, std::greater(),
                           [](const Reason& reason) { return reason.seconds.value_or(0); });
  return run;
}

}  // namespace glowplug
