#include "trace/analysis.hpp"

#include <algorithm>
#include <set>

#include "trace/activities.hpp"
#include "trace/timeline.hpp"

namespace glowplug::trace {
namespace {

std::vector<PackageImport> imports_in(const std::vector<Activity>& activities, const Timeline& timeline) {
  std::map<std::string, PackageImport> packages;
  std::set<std::pair<int, std::string>> importers;
  for (const Activity& activity : activities) {
    if (activity.kind == Kind::bytecode && packages.contains(activity.name)) ++packages[activity.name].compiled_modules;
    if (activity.kind != Kind::import) continue;
    PackageImport& package = packages[activity.name];
    package.package = activity.name;
    if (package.where.empty()) package.where = activity.where;
    if (importers.emplace(activity.pid, activity.name).second) ++package.processes;
    if (!activity.file.empty()) ++package.modules;
    if (package.file.empty() && activity.detail == activity.name) package.file = activity.file;
  }
  for (const auto& [name, seconds] : timeline.seconds_by_package) packages[name].seconds = seconds;
  std::vector<PackageImport> imports;
  imports.reserve(packages.size());
  for (auto& [name, package] : packages) imports.push_back(std::move(package));
  std::ranges::stable_sort(imports, std::greater(), &PackageImport::seconds);
  return imports;
}

void gather_facts(const Recording& recording, Result& result) {
  std::set<std::string> libraries;
  std::set<std::tuple<std::string, int, std::string>> errors;
  std::map<int, std::string> programs;
  bool has_unreadable_python = false;
  bool has_python_2 = false;
  for (const Entry& entry : recording.entries) {
    if (entry.event == Event::probe_started) programs[entry.pid] = entry.name;
    if (entry.event == Event::python_began) {
      if (result.python.empty()) result.python = entry.detail.empty() ? programs[entry.pid] : entry.detail;
      has_unreadable_python = has_unreadable_python || entry.status != 0;
      has_python_2 = has_python_2 || entry.name.starts_with("2.");
    }
    if (entry.event == Event::called) result.marked_calls.push_back({entry.name, entry.pid, entry.start_s});
    if (entry.event == Event::listed) {
      result.large_folders[entry.name].entries = entry.status;
      ++result.large_folders[entry.name].listings;
    }
    const bool is_probe = contains(entry.name, "/probes/trace-") || entry.name.starts_with("/proc/");
    if (entry.event == Event::library_loaded && !is_probe && libraries.insert(entry.name).second) {
      result.libraries.push_back(entry.name);
    }
    // The compiler's statuses are its own, and so are NVML's.
    const bool is_drivers = is_gpu_call(entry.event) && entry.event != Event::jit && !entry.name.starts_with("nvml");
    if (is_drivers && entry.status != 0 && errors.emplace(entry.name, entry.status, entry.detail).second) {
      result.driver_errors.push_back({entry.name, entry.status, entry.detail});
    }
  }
  if (!programs.contains(recording.root)) {
    result.limits.push_back("The probe did not start in " + file_name_of(recording.program) +
                            ", so only its waits were seen. Static and set-uid programs cannot load it.");
  }
  if (has_unreadable_python) result.limits.emplace_back("This build of Python cannot be read: imports have no names.");
  if (has_python_2) result.limits.emplace_back("In Python 2, compiling bytecode counts as importing.");
}

}  // namespace

Result analyse(const Recording& recording) {
  const auto lifetimes = lifetimes_in(recording);
  Result result{.wall_s = recording.end_s, .activities = activities_in(recording, lifetimes)};
  Timeline timeline = timeline_of(recording, lifetimes, result.activities);
  result.imports = imports_in(result.activities, timeline);
  result.driver_start = std::move(timeline.driver_start);
  result.phases = std::move(timeline.phases);
  result.stretches = std::move(timeline.stretches);
  result.sightings = std::move(timeline.sightings);
  result.private_texts = recording.private_texts;
  for (const auto& [path, file] : timeline.disk_by_file)
    result.slow_files.push_back({path, file.seconds, file.page_fault_s});
  std::ranges::stable_sort(result.slow_files, std::greater(), &SlowFile::seconds);
  for (const auto& [pid, lifetime] : lifetimes) result.processes.push_back({pid, lifetime.name});
  std::ranges::stable_sort(result.processes, {}, [&](const Process& each) { return lifetimes.at(each.pid).start_s; });
  gather_facts(recording, result);
  return result;
}

const Phase* unfinished_phase(const Result& result) {
  if (!result.interrupted || result.interrupted_at_s > result.wall_s) return nullptr;
  const auto after = std::ranges::upper_bound(result.stretches, result.interrupted_at_s, {}, &Stretch::start_s);
  if (after == result.stretches.begin()) return nullptr;
  // A loop that polls is awake for a moment between its pauses, and is still waiting then.
  constexpr double longest_try_s = 0.1;
  auto stretch = std::prev(after);
  const Phase* last = &result.phases[stretch->phase];
  while (stretch != result.stretches.begin() && result.phases[stretch->phase].kind == Kind::program &&
         result.interrupted_at_s - stretch->start_s < longest_try_s) {
    --stretch;
  }
  const Phase* before = &result.phases[stretch->phase];
  return before->wait.is_polling ? before : last;
}

const SlowFile* slowest_file(const Result& result) {
  const auto slowest = std::ranges::find_if(result.slow_files, [](const auto& file) { return !file.path.empty(); });
  return slowest != result.slow_files.end() ? &*slowest : nullptr;
}

}  // namespace glowplug::trace
