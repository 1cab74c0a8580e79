#include "report/run_views.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/process.hpp"

namespace glowplug {
namespace {

std::string summarise_imports(const Strings& imports) {
  constexpr std::size_t most_shown = 8;
  Strings packages;
  for (const auto& name : imports) {
    const std::string package = split(name, '.').front();
    if (!package.starts_with('_') && std::ranges::count(packages, package) == 0) packages.push_back(package);
  }
  const std::size_t count = packages.size();
  packages.resize(std::min(count, most_shown));
  return join(packages, ", ") + (count > most_shown ? fmt::format(" and {} more", count - most_shown) : "");
}

}  // namespace

std::string outcome_as_json(const RunOutcome& outcome) {
  Json document = json_document();
  document["level"] = name_of(outcome.level);
  document["reason"] = outcome.reason;
  document["exit"] = shell_status(outcome.wait_status);
  return json_text(document);
}

std::string holdings_as_json(const std::vector<Holding>& holdings, const std::optional<Hold>& hold) {
  Json document = json_document();
  document["templates"] = Json::array();
  document["spares"] = Json::array();
  document["hold"] = hold ? Json{{"pid", hold->pid}, {"expires_in_s", std::lround(hold->expires_in_s)}} : Json();
  for (const Holding& holding : holdings) {
    Json entry{{"pid", holding.pid},
               {"memory_mib", std::lround(holding.memory_mib)},
               {"gpu_memory_mib", std::lround(holding.gpu_memory_mib)},
               {"expires_in_s", std::max(0L, std::lround(holding.expires_in_s))},
               {"state", holding.state},
               {"python", holding.python},
               {"cpu_s", holding.cpu_s}};
    if (!holding.is_spare)
      entry.update({{"imports", holding.imports}, {"left_out", holding.left_out}, {"guards", holding.guards}});
    document[holding.is_spare ? "spares" : "templates"].push_back(std::move(entry));
  }
  return json_text(document);
}

std::string holdings_as_text(const std::vector<Holding>& holdings, const std::optional<Hold>& hold,
                             const Terminal& terminal) {
  const std::string driver = hold ? fmt::format("Process {} holds the driver open for {:.0f} min more.\n", hold->pid,
                                                std::ceil(hold->expires_in_s / 60))
                                  : "";
  if (holdings.empty()) return hold ? driver : "glowplug is holding nothing.\n";
  constexpr auto row = "{:<9}{:>8}  {:<10}{:>10}{:>12}{:>11}  {}";
  std::string text = terminal.paint(Colour::bold, fmt::format(row, "", "PID", "STATE", "MEMORY", "GPU MEMORY",
                                                              "LEAVES IN", "PYTHON")) +
                     "\n";
  for (const Holding& holding : holdings) {
    text +=
        fmt::format(row, holding.is_spare ? "spare" : "template", holding.pid, holding.state,
                    fmt::format("{:.0f} MiB", holding.memory_mib), fmt::format("{:.0f} MiB", holding.gpu_memory_mib),
                    fmt::format("{:.0f} min", std::ceil(holding.expires_in_s / 60)), printable(holding.python)) +
        "\n";
    if (!holding.imports.empty()) text += "  imports " + printable(summarise_imports(holding.imports)) + "\n";
    for (const auto& why : holding.left_out)
      text += "  " + terminal.paint(Colour::yellow, "leaves out ") + printable(why) + "\n";
  }
  return text + driver;
}

}  // namespace glowplug
