#include "plan/learn.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/hash.hpp"
#include "plan/harmless.hpp"
#include "plan/outcome.hpp"

namespace glowplug {
namespace {

using protocol::Import;
using protocol::Lesson;
using protocol::SetVariable;

// A value that has changed once may stay, and gets a snapshot of its own. Only one that keeps changing is given up.
constexpr int changes_to_give_up = 3;
constexpr int runs_of_a_lesson = 5;

template <typename... Kinds>
bool is_one_of(const protocol::Event& event) {
  return (std::holds_alternative<Kinds>(event) || ...);
}

// Each run checks these for itself, so programs that differ in them can share a snapshot.
bool is_checked_in_each_run(const protocol::Event& event) {
  return is_one_of<protocol::SetSearchPath, protocol::SetArguments, protocol::SetFolder, protocol::OfferedLibraries>(
      event);
}

bool is_circumstance(const protocol::Event& event) {
  return is_checked_in_each_run(event) ||
         is_one_of<SetVariable, protocol::MadeByRun, protocol::Patched, protocol::AddedBuiltin, protocol::SetRootLogger,
                   protocol::ReplacedStreams, protocol::SetSetting>(event);
}

std::string package_of(const std::string& module) {
  return module.substr(0, module.find('.'));
}

bool is_given_up(const Lesson& lesson) {
  return lesson.failures >= changes_to_give_up;
}

std::string why_given_up(const Reason& why) {
  if (why.id == ReasonId::risk_open) return "the program may change " + why.subject + " after its first effect";
  if (why.id == ReasonId::state_changed) return why.detail;
  if (why.id == ReasonId::library_changed) return "it brings a library that the program looks for before that import";
  if (why.id == ReasonId::machine_changed) return "it asks for the " + why.subject + ", which changes";
  return "it reads " + (why.subject.empty() ? "the arguments, the folder or the terminal" : why.subject) +
         ", which keeps changing";
}

// The value with which the run imported the lesson's module, if that may be kept.
std::string harmless_answer(const Events& journal, const Environment& callers, const std::string& variable) {
  std::optional<std::string> value = callers.get(variable);
  for (const SetVariable& write : all_of_kind<SetVariable>(journal)) {
    if (write.name == variable) value = write.value;
  }
  return !value ? "unset" : is_harmless_variable(variable, *value) ? "=" + *value : "";
}

// Giving up the module must save more than it costs.
bool is_cheap(const std::string& module, const Events& journal) {
  std::set<std::string> packages{package_of(module)};
  std::string outermost;
  for (const Import& import : all_of_kind<Import>(journal)) {
    if (import.depth == 0) outermost = import.name;
    if (import.name == module) packages.insert(package_of(outermost));
  }
  double own = 0;
  double all = 0;
  for (const auto& took : all_of_kind<protocol::ImportTook>(journal)) {
    all += took.seconds;
    if (packages.contains(package_of(took.name))) own += took.seconds;
  }
  return own > 0 && own < all / 2;
}

}  // namespace

Events last_start(const Events& journal) {
  const auto last = std::find_if(journal.rbegin(), journal.rend(), is_one_of<protocol::Decided>);
  return {last == journal.rend() ? journal.begin() : std::prev(last.base()), journal.end()};
}

protocol::Plan plan_from(const Events& start, const Strings& earlier, const std::vector<Lesson>& lessons) {
  protocol::Plan plan;
  std::set<std::string> imported;
  std::size_t needed = 0;  // circumstances that no import follows are dropped
  for (const auto& event : start) {
    if (const auto* unpreparable = std::get_if<protocol::Unpreparable>(&event)) plan.late.push_back(unpreparable->late);
    const auto* import = std::get_if<Import>(&event);
    if (is_circumstance(event) || (import != nullptr && imported.insert(import->name).second))
      plan.events.push_back(event);
    if (import != nullptr) needed = plan.events.size();
  }
  // A kernel whose cell was ended would have gone on to import the rest, after what it had just set.
  if (!has<protocol::GuardFailed>(start)) plan.events.resize(needed);
  for (const auto& source : all_of_kind<protocol::RanSource>(start)) plan.events.emplace_back(source);
  for (const auto& name : earlier) {
    if (imported.insert(name).second) plan.events.emplace_back(Import{name});
  }
  for (const Lesson& lesson : lessons) {
    if (is_given_up(lesson)) plan.late.push_back({lesson.why.module, why_given_up(lesson.why)});
  }
  return plan;
}

std::string identity_of(const protocol::Plan& plan) {
  Strings parts;
  for (const auto& event : plan.events) {
    if (const auto* import = std::get_if<Import>(&event)) {
      if (import->depth == 0) parts.push_back(import->name);
      if (!import->rewriter.empty()) parts.push_back(package_of(import->name) + " " + import->rewriter);
    } else if (const auto* write = std::get_if<SetVariable>(&event)) {
      const std::string value = write->value.value_or("");
      if (write->depth == 0)
        parts.push_back(write->name + "=" + (is_harmless_variable(write->name, value) ? value : ""));
    } else if (const auto* patch = std::get_if<protocol::Patched>(&event)) {
      if (patch->depth == 0) parts.push_back(protocol::encode(event));
    } else if (!is_checked_in_each_run(event) && !is_one_of<protocol::RanSource>(event)) {
      parts.push_back(protocol::encode(event));
    }
  }
  std::set<std::string> late;
  for (const auto& each : plan.late) late.insert(each.module);
  parts.insert(parts.end(), late.begin(), late.end());
  return digest_of_parts(parts);
}

bool has_outgrown_snapshot(const Events& start) {
  constexpr double seconds_worth_a_snapshot = 0.015;
  const auto* decided = last_of_kind<protocol::Decided>(start);
  std::set<std::string> standard;
  for (const Import& import : all_of_kind<Import>(start)) {
    if (import.is_ready || (decided != nullptr && late_around(import.name, decided->late) != nullptr)) continue;
    if (import.depth == 0 && import.is_standard) standard.insert(import.name);
    if (!import.is_standard && (import.depth == 0 || contains(import.file, "-packages/"))) return true;
  }
  double seconds = 0;
  for (const auto& took : all_of_kind<protocol::ImportTook>(start))
    seconds += standard.contains(took.name) ? took.seconds : 0;
  return seconds > seconds_worth_a_snapshot;
}

bool has_imported_all(const Events& start, const Strings& packages) {
  std::set<std::string> missing(packages.begin(), packages.end());
  for (const Import& import : all_of_kind<Import>(start)) missing.erase(package_of(import.name));
  return missing.empty();
}

bool has_failed(const Events& journal) {
  const auto* exit = last_of_kind<protocol::Exited>(journal);
  return exit != nullptr && exit->status != 0;
}

bool may_be_cured(const std::vector<protocol::Late>& late, const Environment& environment) {
  const auto is_set = [&](const std::string& name) { return environment.get(name).has_value(); };
  return std::ranges::any_of(late,
                             [&](const auto& each) { return each.unset && std::ranges::any_of(*each.unset, is_set); });
}

bool has_little_to_gain(const Events& start, const Request& request) {
  constexpr double least_seconds = 0.1;
  if (request.settings.snapshots == Wish::always) return false;
  const bool is_editable = request.invocation.form == protocol::Form::script || has<protocol::RanSource>(start);
  if (is_editable && !request.is_child) return false;
  double seconds = 0;
  for (const auto& took : all_of_kind<protocol::ImportTook>(start)) seconds += took.seconds;
  return seconds < least_seconds &&
         std::ranges::all_of(
             all_of_kind<Import>(start), [](const Import& import) { return import.depth > 0 || import.is_standard; });
}

bool is_web_framework(std::string_view module) {
  constexpr std::string_view frameworks[] = {
      "aiohttp",  "bottle", "django",       "falcon", "fastapi",   "flask",     "gradio",  "grpc",    "http.server",
      "litestar", "quart",  "socketserver", "sanic",  "starlette", "streamlit", "tornado", "twisted", "uvicorn"};
  return std::ranges::any_of(frameworks,
                             [&](auto name) { return module == name || package_of(std::string(module)) == name; });
}

bool imports_web_framework(const Events& start) {
  return std::ranges::any_of(all_of_kind<Import>(start), [](const Import& import) {
    return !import.place.empty() && is_web_framework(import.name);
  });
}

bool was_false_alarm(const Events& journal) {
  const auto failure = first_failure(journal);
  return failure && failure->id == ReasonId::import_skipped &&
         std::ranges::any_of(all_of_kind<Import>(last_start(journal)),
                             [&](const Import& import) { return package_of(import.name) == failure->module; });
}

bool may_be_a_slip(const Events& journal, const History& before) {
  const auto failure = first_failure(journal);
  return failure && failure->id == ReasonId::import_skipped && has_failed(journal) && !was_false_alarm(journal) &&
         std::ranges::count(before.last_run.value_or(RunRecord()).reasons, failure->id, &Reason::id) == 0;
}

Strings due_packages(const Events& journal, const std::vector<protocol::Late>& late) {
  std::set<std::string> due;
  for (const auto& event : was_false_alarm(journal) ? Events() : last_start(journal)) {
    if (is_one_of<protocol::FirstEffect, protocol::FirstOutput>(event)) break;
    const auto* import = std::get_if<Import>(&event);
    if (import == nullptr || import->depth > 0) continue;
    if (!import->place.empty() && !import->is_standard) due.insert(package_of(import->name));
    if (late_around(import->name, late) != nullptr) break;  // which may have effects of its own
  }
  return {due.begin(), due.end()};
}

void learn_lessons(std::vector<Lesson>& lessons, const Events& journal, const Environment& callers, bool was_edited) {
  std::optional<Reason> failure = first_failure(journal);
  const auto* decided = last_of_kind<protocol::Decided>(journal);
  if (!failure && decided != nullptr && decided->level == Level::plain && decided->why.module != "site")
    failure = decided->why;
  const auto is_failure = [&](const Lesson& lesson) {
    return failure && lesson.why.module == failure->module && lesson.why.subject == failure->subject;
  };
  std::erase_if(lessons, [&](Lesson& lesson) {
    if (is_failure(lesson)) return false;
    if (!is_given_up(lesson)) return true;
    if (lesson.why.id != ReasonId::variable_changed)
      return --lesson.runs_left < 0 || (was_edited && lesson.why.id != ReasonId::risk_open);
    const std::string before = std::exchange(lesson.answer, harmless_answer(journal, callers, lesson.why.subject));
    return lesson.answer.empty() ? --lesson.runs_left < 0 : lesson.answer == before;
  });
  if (!failure || failure->module.empty()) return;
  if (failure->id == ReasonId::import_skipped || failure->id == ReasonId::was_stopped) return;
  if (failure->id == ReasonId::risk_open && !is_cheap(failure->module, journal)) return;
  auto known = std::ranges::find_if(lessons, is_failure);
  if (known == lessons.end()) known = lessons.insert(known, {*failure});
  const bool is_in_the_code = failure->id == ReasonId::risk_open || failure->id == ReasonId::state_changed;
  // Each job may land on another machine, and a module that costs little need not stand in the way of all.
  const bool is_of_machine = failure->id == ReasonId::machine_changed && is_cheap(failure->module, journal);
  // The run could not start again, and no edit has brought that about, so the next would fare the same.
  const bool will_recur =
      failure->id == ReasonId::state_changed && !was_edited && has<protocol::GuardFailed>(last_start(journal));
  known->failures += is_of_machine || will_recur ? changes_to_give_up : is_in_the_code ? 2 : 1;
  known->answer = harmless_answer(journal, callers, failure->subject);
  const bool will_last = is_in_the_code || is_of_machine || failure->id == ReasonId::library_changed;
  known->runs_left = will_last ? 20 * runs_of_a_lesson : runs_of_a_lesson;
}

Strings given_up(const std::vector<Lesson>& lessons) {
  Strings modules;
  for (const Lesson& lesson : lessons) {
    if (is_given_up(lesson)) modules.push_back(lesson.why.module);
  }
  return modules;
}

GpuChoices gpu_choices(const Events& start, const Environment& callers) {
  std::map<std::string, SetVariable> last;
  std::set<std::string> too_late;
  bool has_had_effect = false;
  for (const auto& event : start) {
    if (is_one_of<protocol::StartedDriver>(event)) break;
    has_had_effect |= is_one_of<protocol::FirstEffect>(event);
    const auto* write = std::get_if<SetVariable>(&event);
    if (write == nullptr) continue;
    last[write->name] = *write;
    if (has_had_effect && write->depth == 0 && write->name != "CUDA_MODULE_LOADING") too_late.insert(write->name);
  }
  GpuChoices choices;
  for (const auto& [name, write] : last) {
    if (write.value == callers.get(name)) continue;
    choices.made.push_back(write);
    if (too_late.contains(name)) choices.too_late.push_back(name);
  }
  return choices;
}

void learn_gpu_use(History& history, const Events& start, bool was_served_by_spare, bool was_edited) {
  const auto starts = all_of_kind<protocol::StartedDriver>(start);
  const auto gpus = all_of_kind<protocol::SawGpu>(start);
  history.forks = has<protocol::Forked>(start) || (was_served_by_spare && history.forks);
  if (!gpus.empty()) history.has_several_gpus = gpus.back().ordinal > 0;
  if (was_served_by_spare) {
    history.uses_gpu = !was_edited || !has<protocol::LeftGpuUnused>(start);
    return;
  }
  history.uses_gpu = !starts.empty();
  history.gpu_ceiling = {};
  if (std::ranges::any_of(starts, &protocol::StartedDriver::in_child))
    lower(history.gpu_ceiling, {Level::fork, {ReasonId::child_uses_gpu}});
  if (std::ranges::none_of(gpus, &protocol::SawGpu::has_context))
    lower(history.gpu_ceiling, {Level::fork, {ReasonId::no_context}});
}

}  // namespace glowplug
