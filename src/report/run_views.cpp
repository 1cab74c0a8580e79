#include "report/run_views.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/process.hpp"
#include "report/reasons.hpp"

namespace glowplug {
namespace {

// These say that nothing was lost.
std::vector<Reason> losses_of(const RunRecord& run) {
  std::vector<Reason> losses = run.reasons;
  std::erase_if(losses,
                [](const Reason& each) { return each.id == ReasonId::highest_level || each.id == ReasonId::no_gpu; });
  return losses;
}

std::string what_was_ready(const RunRecord& run) {
  constexpr const char* by_level[] = {"Nothing was ready: it ran as an ordinary process", "Its imports were ready",
                                      "Its imports and its CUDA context were ready",
                                      "Its imports, its CUDA context and its kernels were ready"};
  return fmt::format("{}{} (level {}).", by_level[static_cast<int>(run.level)],
                     run.served_by == ServedBy::none ? "" : fmt::format(", in a {}", name_of(run.served_by)),
                     name_of(run.level));
}

}  // namespace

std::string outcome_as_json(const RunOutcome& outcome) {
  const Reason& reason = outcome.run.reasons.front();
  const std::string fix = reason.id >= ReasonId::batch_job || reason.id == ReasonId::spares_off ? fix_of(reason) : "";
  Json document = json_document();
  document["level"] = name_of(outcome.run.level);
  document["served_by"] = name_of(outcome.run.served_by);
  document["reason"] = evidence_of(reason) + (fix.empty() ? "" : ". " + fix);
  document["reason_id"] = name_of(reason.id);
  document["exit"] = shell_status(outcome.wait_status);
  return json_text(document);
}

std::string explanation_as_json(const Explanation& explanation) {
  const std::optional<RunRecord>& run = explanation.run;
  Json document = json_document();
  document["command"] = or_null(explanation.title);
  document["level"] = run ? Json(name_of(run->level)) : Json();
  document["served_by"] = run ? Json(name_of(run->served_by)) : Json();
  document["reasons"] = Json::array();
  for (const Reason& reason : run ? losses_of(*run) : std::vector<Reason>()) {
    document["reasons"].push_back({{"id", name_of(reason.id)},
                                   {"evidence", evidence_of(reason)},
                                   {"fix", or_null(fix_of(reason))},
                                   {"seconds", reason.seconds ? Json(*reason.seconds) : Json()}});
  }
  return json_text(document);
}

std::string explanation_as_text(const Explanation& explanation, const Terminal& terminal) {
  if (!explanation.run) {
    if (explanation.title.empty())
      return "There has been no run under glowplug yet. Start one with `glowplug python train.py`.\n";
    return fmt::format("There has been no run of {} under glowplug yet.{}\n", printable(explanation.title),
                       explanation.is_prepared ? " Its snapshot is ready." : "");
  }
  std::string text = fmt::format("The last run of {}\n{}\n", terminal.paint(Colour::bold, printable(explanation.title)),
                                 what_was_ready(*explanation.run));
  const std::vector<Reason> losses = losses_of(*explanation.run);
  if (losses.empty())
    return text + "glowplug could have had no more ready. For the rest of its time, see `glowplug trace`.\n";
  for (const Reason& reason : losses) {
    const std::string cost = reason.seconds ? fmt::format("{:5.2f} s", *reason.seconds) : "      -";
    text += fmt::format("\n{}  {}\n", terminal.paint(Colour::yellow, cost), printable(evidence_of(reason)));
    if (const std::string fix = fix_of(reason); !fix.empty()) text += fmt::format("{:9}Fix: {}\n", "", printable(fix));
  }
  return text;
}

}  // namespace glowplug
