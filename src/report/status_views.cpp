#include "report/status_views.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.hpp"

namespace glowplug {
namespace {

std::string summarise(Strings names) {
  constexpr std::size_t most_shown = 8;
  const std::size_t count = names.size();
  names.resize(std::min(count, most_shown));
  return printable(join(names, ", ")) + (count > most_shown ? fmt::format(" and {} more", count - most_shown) : "");
}

Strings packages_of(const Strings& imports) {
  Strings packages;
  for (const auto& name : imports) {
    const std::string package = split(name, '.').front();
    if (!package.starts_with('_') && std::ranges::count(packages, package) == 0) packages.push_back(package);
  }
  return packages;
}

Strings left_out_of(const Manifest& manifest) {
  Strings lines;
  for (const auto& late : manifest.late) lines.push_back(late.module + ": " + late.why);
  return lines;
}

Strings guards_of(const Manifest& manifest) {
  Strings questions;
  for (const Guard& guard : manifest.guards) {
    if (guard.question == Question::variable) {
      questions.push_back("$" + guard.subject);
    } else if (guard.question == Question::variables_like) {
      questions.push_back("$*" + guard.subject + "*");
    } else if (!is_about_a_path(guard)) {
      questions.push_back(guard.question == Question::machine ? guard.subject : std::string(name_of(guard.question)));
    }
  }
  return questions;
}

void add_contents(Json& entry, const Manifest& manifest) {
  entry.update({{"imports", manifest.imports}, {"left_out", left_out_of(manifest)}, {"guards", guards_of(manifest)}});
}

std::string contents_text(const Manifest* manifest, const Strings& commands, const Terminal& terminal) {
  std::string text = commands.empty() ? "" : "  for " + summarise(commands) + "\n";
  if (manifest == nullptr) return text;
  if (!manifest->imports.empty()) text += "  imports " + summarise(packages_of(manifest->imports)) + "\n";
  for (const auto& late : manifest->late) {
    if (late.because_of.empty())
      text += "  " + terminal.paint(Colour::yellow, "leaves out ") + printable(late.module + ": " + late.why) + "\n";
  }
  return text;
}

Json counts_json(const std::vector<protocol::Count>& counts) {
  Json object = Json::object();
  for (const auto& [name, runs] : counts) object[name] = runs;
  return object;
}

std::string counts_text(std::vector<protocol::Count> counts) {
  std::ranges::stable_sort(counts, std::greater(), &protocol::Count::runs);
  Strings parts;
  for (const auto& [name, runs] : counts) parts.push_back(fmt::format("{} {}", name, runs));
  return join(parts, ", ");
}

}  // namespace

std::string status_as_json(const Status& status) {
  Json document = json_document();
  for (const char* list : {"snapshots", "templates", "spares"}) document[list] = Json::array();
  document["hold"] =
      status.hold ? Json{{"pid", status.hold->pid}, {"expires_in_s", std::lround(status.hold->expires_in_s)}} : Json();
  document["runs"] = {{"by_level", counts_json(status.tally.by_level)},
                      {"by_reason_id", counts_json(status.tally.by_reason)}};
  for (const StoredSnapshot& snapshot : status.snapshots) {
    Json entry{{"path", snapshot.path.native()},
               {"python", snapshot.manifest.python},
               {"size_mib", std::lround(snapshot.size_mib)},
               {"commands", snapshot.commands}};
    add_contents(entry, snapshot.manifest);
    document["snapshots"].push_back(std::move(entry));
  }
  for (const auto& [resident, commands] : status.residents) {
    Json entry{{"pid", resident.pid},
               {"memory_mib", std::lround(resident.memory_mib)},
               {"gpu_memory_mib", std::lround(resident.gpu_memory_mib)},
               {"expires_in_s", std::max(0L, std::lround(resident.expires_in_s))},
               {"state", resident.state},
               {"python", resident.python},
               {"cpu_s", resident.cpu_s},
               {"commands", commands}};
    if (resident.manifest) add_contents(entry, *resident.manifest);
    document[resident.is_spare ? "spares" : "templates"].push_back(std::move(entry));
  }
  return json_text(document);
}

std::string status_as_text(const Status& status, const Terminal& terminal) {
  constexpr auto row = "{:<9}{:>8}  {:<10}{:>10}{:>12}{:>11}  {}\n";
  const auto in_mib = [](double mib) { return fmt::format("{:.0f} MiB", mib); };
  std::string text;
  for (const StoredSnapshot& snapshot : status.snapshots) {
    text += fmt::format(row, "snapshot", "", "on disk", in_mib(snapshot.size_mib), "", "",
                        printable(snapshot.manifest.python));
    text += contents_text(&snapshot.manifest, snapshot.commands, terminal);
  }
  for (const auto& [resident, commands] : status.residents) {
    text += fmt::format(row, resident.is_spare ? "spare" : "template", resident.pid, resident.state,
                        in_mib(resident.memory_mib), in_mib(resident.gpu_memory_mib),
                        fmt::format("{:.0f} min", std::ceil(resident.expires_in_s / 60)), printable(resident.python));
    text += contents_text(resident.manifest ? &*resident.manifest : nullptr, commands, terminal);
  }
  if (!text.empty()) {
    const std::string heading = fmt::format(row, "", "PID", "STATE", "SIZE", "GPU MEMORY", "LEAVES IN", "PYTHON");
    text.insert(0, terminal.paint(Colour::bold, heading.substr(0, heading.size() - 1)) + "\n");
  }
  if (status.hold)
    text += fmt::format("Process {} holds the driver open for {:.0f} min more.\n", status.hold->pid,
                        std::ceil(status.hold->expires_in_s / 60));
  if (text.empty()) text = "glowplug is holding nothing.\n";
  if (status.tally.by_level.empty()) return text;
  return text + fmt::format("\nRuns by level:  {}\nRuns by reason: {}\n", counts_text(status.tally.by_level),
                            counts_text(status.tally.by_reason));
}

}  // namespace glowplug
