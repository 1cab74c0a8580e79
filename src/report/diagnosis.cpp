#include "report/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.hpp"
#include "report/findings.hpp"

namespace glowplug {
namespace {

using doctor::Diagnosis;

bool is_headline(const std::string& name) {
  return name == "gpu" || name == "driver" || name == "python" || name.starts_with("package.") ||
         name.starts_with("run");
}

std::string facts_text(const Diagnosis& diagnosis, bool in_full, const Terminal& terminal) {
  std::vector<doctor::Detail> rows;
  for (const auto& [name, value] : diagnosis.details) {
    if (in_full || is_headline(name)) rows.push_back({in_full ? name : name.substr(name.find('.') + 1), value});
  }
  std::size_t width = 0;
  for (const auto& row : rows) width = std::max(width, row.name.size());
  std::string text;
  for (const auto& [name, value] : rows) {
    text += terminal.paint(Colour::dim, fmt::format("{:<{}}  ", printable(name), width)) + printable(value) + "\n";
  }
  return text;
}

// One line for each reason.
std::string skipped_text(const Diagnosis& diagnosis, const Terminal& terminal) {
  Strings reasons;
  std::string text;
  for (const auto& first : diagnosis.skipped) {
    if (std::ranges::count(reasons, first.why) > 0) continue;
    reasons.push_back(first.why);
    Strings ids;
    for (const auto& skipped : diagnosis.skipped) {
      if (skipped.why == first.why) ids.push_back(skipped.id);
    }
    text += terminal.paint(Colour::dim, fmt::format("skipped: {} ({})", join(ids, ", "), printable(first.why))) + "\n";
  }
  return text;
}

std::string summary_text(const Diagnosis& diagnosis) {
  Strings counts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    const auto count = std::ranges::count(diagnosis.findings, severity, &Finding::severity);
    if (count > 0) counts.push_back(fmt::format("{} {}{}", count, name_of(severity), count == 1 ? "" : "s"));
  }
  return fmt::format("{}; {} checks passed, {} skipped.\n", counts.empty() ? "Nothing found" : join(counts, ", "),
                     diagnosis.passed.size(), diagnosis.skipped.size());
}

std::string differences_text(const std::vector<doctor::Difference>& differences, const Terminal& terminal) {
  if (differences.empty()) return "Nothing differs from the other report.\n";
  std::string text = "What differs from the other report, the likeliest cause first:\n";
  const auto shown = [](const std::string& value) { return value.empty() ? "(none)" : printable(value); };
  for (const auto& [name, here, there, cause] : differences) {
    const std::string see = cause.empty() || cause == name ? "" : terminal.paint(Colour::dim, " (see " + cause + ")");
    text += fmt::format("  {}{}\n    here:  {}\n    there: {}\n", terminal.paint(Colour::bold, printable(name)), see,
                        shown(here), shown(there));
  }
  return text;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis, const Differences& differences, bool in_full,
                           const Terminal& terminal) {
  const std::string passed = in_full ? "passed: " + join(diagnosis.passed, ", ") + "\n" : "";
  Strings blocks{facts_text(diagnosis, in_full, terminal), findings_text(diagnosis.findings, terminal),
                 differences ? differences_text(*differences, terminal) : "",
                 passed + skipped_text(diagnosis, terminal) + summary_text(diagnosis)};
  std::erase(blocks, "");
  return join(blocks, "\n");
}

std::string diagnosis_json(const Diagnosis& diagnosis, const Differences& differences) {
  Json document = json_document();
  document["glowplug"] = GLOWPLUG_VERSION;
  document["findings"] = findings_json(diagnosis.findings);
  document["skipped"] = Json::array();
  for (const auto& [id, why] : diagnosis.skipped) document["skipped"].push_back({{"id", id}, {"why", why}});
  document["passed"] = diagnosis.passed;
  for (const auto& [name, value] : diagnosis.details) document["facts"][name] = value;
  if (differences) {
    document["differences"] = Json::array();
    for (const auto& [name, here, there, cause] : *differences) {
      document["differences"].push_back(
          {{"name", name}, {"here", or_null(here)}, {"there", or_null(there)}, {"cause", or_null(cause)}});
    }
  }
  return json_text(document);
}

}  // namespace glowplug
