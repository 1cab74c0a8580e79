#include "cli/runs_under_glowplug.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"
#include "client/status.hpp"
#include "host/remedies.hpp"
#include "report/reasons.hpp"

namespace glowplug::cli {

std::optional<Strings> command_under_glowplug(const Strings& command) {
  if (command.size() < 2 || fs::path(command.front()).filename() != "glowplug") return std::nullopt;
  const std::vector<Command> commands = all_commands();
  auto word = command.begin() + 1;
  if (const auto own = std::ranges::find(commands, *word, &Command::name); own != commands.end()) {
    if (own->name != "run") {
      throw Error(fmt::format("`glowplug {}` is no program to examine. Give the program's own command.", own->name));
    }
    for (++word; word != command.end() && word->starts_with('-') && *word != "--";) {
      const auto option = std::ranges::find(own->options, *word++, &Option::name);
      if (option != own->options.end() && !option->value.empty() && word != command.end()) ++word;
    }
  }
  if (word != command.end() && *word == "--") ++word;
  if (word == command.end() || word->starts_with('-')) throw Error("a program must follow `glowplug` in COMMAND");
  return Strings(word, command.end());
}

doctor::PreparedRun explain_prepared_run(const Strings& command) {
  const std::optional<RunRecord> run = explain_last_run(command).run;
  if (!run) return {.level = "not recorded"};
  doctor::PreparedRun explained{.level = std::string(name_of(run->level)),
                                .served_by = std::string(name_of(run->served_by))};
  for (const Reason& reason : run->reasons) {
    if (reason.id == ReasonId::highest_level || reason.id == ReasonId::no_gpu) continue;
    const std::string id(name_of(reason.id));
    auto same = std::ranges::find(explained.findings, id, &Finding::id);
    Finding& finding = same != explained.findings.end() ? *same : explained.findings.emplace_back(id, Severity::note);
    finding.evidence += (finding.evidence.empty() ? "Under glowplug, " : "\nAlso, ") + evidence_of(reason) + ".";
    if (const std::string fix = fix_of(reason); !fix.empty() && !contains(finding.fix, fix)) finding.fix += advice(fix);
    if (reason.seconds) finding.seconds = finding.seconds.value_or(0) + *reason.seconds;
    constexpr double noticeable_s = 0.25;
    if (finding.seconds >= noticeable_s && reason.id != ReasonId::first_run) finding.severity = Severity::warning;
  }
  return explained;
}

Strings packages_left_out(const Strings& command) {
  Strings packages;
  try {
    for (const Reason& reason : explain_last_run(command).run.value_or(RunRecord()).reasons) {
      if (reason.id != ReasonId::late_module) continue;
      for (const std::string& module : {reason.subject, reason.module}) packages.push_back(split(module, '.').front());
    }
  } catch (const Error&) {
    return {};  // a report must not fail for want of that history
  }
  return packages;
}

}  // namespace glowplug::cli
