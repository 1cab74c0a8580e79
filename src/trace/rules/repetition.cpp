// Work that is done more often than it need be.
#include <fmt/format.h>

#include <algorithm>

#include "trace/rules/cures.hpp"
#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

struct Repeats {
  int first_process = 0;
  int rounds = 0;  // processes that import at the same time are one round
  double seconds = 0;
  const Sighting* longest = nullptr;
};

std::map<std::string, Repeats> repeats_by_package(const Result& result) {
  std::vector<const Activity*> imports;
  for (const Activity& each : result.activities) {
    if (each.kind == Kind::import && each.detail == each.name) imports.push_back(&each);
  }
  std::ranges::sort(imports, {}, &Activity::start_s);
  std::map<std::string, Repeats> repeats;
  std::map<std::string, double> round_ends;
  for (const Activity* import : imports) {
    Repeats& package = repeats.try_emplace(import->name, Repeats{import->pid}).first->second;
    double& round_ends_s = round_ends[import->name];
    if (import->start_s >= round_ends_s) ++package.rounds;
    round_ends_s = std::max(round_ends_s, import->end_s());
  }
  for (const Sighting& sighting : result.sightings) {
    const auto package = repeats.find(sighting.package);
    if (package == repeats.end() || package->second.first_process == sighting.pid) continue;
    Repeats& again = package->second;
    again.seconds += sighting.seconds;
    if (again.longest == nullptr || sighting.seconds > again.longest->seconds) again.longest = &sighting;
  }
  return repeats;
}

// The package that costs most of those that the same processes import again. With them, their seconds.
std::pair<std::string, Repeats> costliest(const std::map<std::string, Repeats>& repeats) {
  const auto most = std::ranges::max_element(repeats, {}, [](const auto& each) { return each.second.seconds; });
  if (most == repeats.end()) return {};
  std::pair<std::string, Repeats> all = *most;
  for (const auto& [name, other] : repeats) all.second.seconds += name != all.first ? other.seconds : 0;
  return all;
}

std::string with_commas(int number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace

Verdict repeated_import(const Result& result, const Surroundings& /*around*/) {
  const auto [package, again] = costliest(repeats_by_package(result));
  if (again.longest == nullptr || again.seconds < 2 * noticeable_s) return std::nullopt;
  const PlaceRef& waiter = again.longest->waiter;
  const bool is_loader = has_call(waiter, "torch.utils.data.dataloader");
  const bool is_pool = has_call(waiter, "multiprocessing.pool") || has_call(waiter, "concurrent.futures");
  // A launcher and then its ranks are two rounds, and cannot be fewer.
  if (again.rounds < (is_loader || is_pool ? 2 : 3)) return std::nullopt;
  const int processes = std::ranges::find(result.imports, package, &PackageImport::package)->processes;
  std::string evidence = fmt::format("{} was imported in {} processes, and the imports after the first took {:.1f} s.",
                                     package, processes, again.seconds);
  if (waiter && !waiter->where.empty()) {
    evidence += fmt::format(" The program waited for {} at {}.", is_loader || is_pool ? "its spawned workers" : "them",
                            waiter->where);
  }
  std::string fix = advice("Do that work in one process, or keep the processes for the next piece of it.");
  if (is_loader || is_pool) {
    fix = again.rounds < 3 ? ""
          : is_loader ? advice("Keep the workers from one epoch to the next: DataLoader(..., persistent_workers=True)")
                      : advice("Make the pool once, and keep it.");
    fix += advice(fmt::format(
        "Workers that do not use the GPU can be forked, with the imports done: {}",
        is_loader ? "DataLoader(..., multiprocessing_context=\"fork\")" : "multiprocessing.get_context(\"fork\")"));
  }
  return Finding{"repeated-import", again.rounds > 2 && (is_loader || is_pool) ? Severity::warning : Severity::note,
                 evidence, fix, again.seconds};
}

Verdict huge_folder(const Result& result, const Surroundings& /*around*/) {
  std::map<std::string, double> seconds_by_folder;
  for (const Phase& phase : result.phases)
    seconds_by_folder[phase.name] += phase.kind == Kind::listing ? phase.seconds : 0;
  for (const SlowFile& file : result.slow_files)
    seconds_by_folder[file.path] += result.large_folders.contains(file.path) ? file.seconds : 0;
  const auto slowest = std::ranges::max_element(seconds_by_folder, {}, [](const auto& each) { return each.second; });
  if (slowest == seconds_by_folder.end() || slowest->second < noticeable_s) return std::nullopt;
  const auto& [folder, seconds] = *slowest;

  const Sighting* longest = nullptr;
  for (const Sighting& each : result.sightings) {
    if (result.phases[each.phase].file == folder && (longest == nullptr || each.seconds > longest->seconds))
      longest = &each;
  }
  const std::string where = longest != nullptr ? result.phases[longest->phase].where : "";
  std::string evidence =
      fmt::format("Listing {} took {:.1f} s{}.", folder, seconds, where.empty() ? "" : " (" + where + ")");
  if (const auto known = result.large_folders.find(folder); known != result.large_folders.end()) {
    const auto [entries, listings] = known->second;
    evidence += fmt::format(" It has {} entries, and was listed {}.", with_commas(entries),
                            listings == 1 ? "once" : counted(listings, "time"));
  }
  if (longest == nullptr || !has_call(longest->place, "importlib._bootstrap_external")) {
    return Finding{"huge-folder", Severity::note, evidence, advice("List it once, and keep the names in a file."),
                   seconds};
  }
  evidence += " It is on sys.path, so Python lists it for the first import, and again after each change to it.";
  std::string fix = advice("Keep the script in a folder apart from the data, and that folder off PYTHONPATH.");
  if (has_python_since(result, 11)) {
    fix +=
        advice("Or, if it imports nothing that lies beside it, leave its folder off sys.path, as `python -P` does:") +
        "export PYTHONSAFEPATH=1\n";
  }
  return Finding{"huge-folder", Severity::warning, evidence, fix, seconds};
}

}  // namespace glowplug::trace
