#include <fmt/format.h>

#include <algorithm>

#include "trace/activities.hpp"
#include "trace/analysis.hpp"
#include "trace/kinds.hpp"
#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

// The folder or the one file of the package that a phase is named after; otherwise the phase's own file.
fs::path source_of(const Result& result, const Phase& phase) {
  const auto package = std::ranges::find(result.imports, phase.name, &PackageImport::package);
  const fs::path source = package != result.imports.end() && !package->file.empty() ? package->file : phase.file;
  return source.stem() == "__init__" ? source.parent_path() : source;
}

// Each page fault fetches a little, and only when the last one has been answered.
std::string read_data_ahead(const Result& result, const Surroundings& around) {
  const SlowFile* slowest = slowest_file(result);
  constexpr std::uint64_t block_mib = 4;
  if (slowest == nullptr || slowest->page_fault_s < slowest->seconds / 2 || around.slowest_file_bytes == 0) return "";
  return advice("Before the start, read the file in large blocks, many at a time:") +
         fmt::format("seq -f skip=%.0f 0 {} | xargs -n 1 -P 16 dd if={} of=/dev/null bs={}M count=1 status=none\n",
                     (around.slowest_file_bytes - 1) / (block_mib << 20), shell_quote(slowest->path), block_mib);
}

std::string read_ahead(const Result& result, const Surroundings& around, bool is_severe) {
  const std::vector<Phase> waits = heaviest(result, Kind::disk, 10);
  if (waits.front().name == facts_of(Kind::program).label) {
    return read_data_ahead(result, around) +
           advice("These are the program's own reads and writes. Keep those files on a fast local disk.");
  }
  // warm finds what is installed, but not what lies beside the script or is opened by its path.
  std::string others;
  for (const Phase& wait : waits) {
    const std::string source = source_of(result, wait);
    const bool is_code = std::ranges::count(result.imports, wait.name, &PackageImport::package) > 0 ||
                         std::ranges::count(result.libraries, source) > 0;
    const bool is_installed =
        contains(source, "-packages/") || is_in_standard_library(source) || wait.name == standard_library;
    if (is_code && !is_installed && contains(source, "/")) others += shell_quote(source) + " ";
  }
  std::string fix = advice("On a new machine, read the files ahead, many at a time:") +
                    fmt::format("glowplug warm {}{}\n", others, warm_target(result, around));
  if (is_severe && !around.large_slow_libraries.empty()) {
    fix += read_libraries_whole("printf '%s\\0' " + shell_join(around.large_slow_libraries));
  }
  if (!around.slow_filesystem) return fix;
  return fix +
         advice(!has_recent_python(result)
                    ? "If every start is slow, keep them on a local disk."
                    : "If every start is slow, keep them on a local disk, or use `glowplug run`, which imports ahead.");
}

std::string compile_all(const Result& result, const std::string& launcher) {
  const std::string command = launcher + shell_quote(result.python) + " -m compileall -qq -j 0 ";
  Strings sources;
  std::string standard;
  for (const Phase& phase : heaviest(result, Kind::bytecode, 20)) {
    fs::path source = source_of(result, phase);
    if (phase.name != standard_library) {
      sources.push_back(source);
      continue;
    }
    while (source.has_filename() && !source.filename().native().starts_with("python")) source = source.parent_path();
    if (source.has_filename()) standard = command + "-x 'packages|/tests?/' " + shell_quote(source.native()) + "\n";
  }
  return (sources.empty() ? "" : command + shell_join(sources) + "\n") + standard;
}

// Null unless one place has most of the phase.
const Place* busiest_place(const Result& result, const Phase& phase) {
  for (const Sighting& sighting : result.sightings) {
    const Phase& own = result.phases[sighting.phase];
    const bool is_most = own.kind == phase.kind && own.name == phase.name && sighting.seconds > phase.seconds / 2;
    if (is_most && sighting.place) return sighting.place.get();
  }
  return nullptr;
}

// `glowplug run` executes none of the user's own code ahead, nor an import that reaches out of its process.
bool may_be_imported_ahead(const Result& result, const Surroundings& around, const std::string& package) {
  if (std::ranges::count(around.left_out_by_run, package) > 0) return false;
  const auto imported = std::ranges::find(result.imports, package, &PackageImport::package);
  if (imported == result.imports.end() || !contains(imported->file, "-packages/")) return false;
  return std::ranges::none_of(result.sightings, [&](const Sighting& sighting) {
    return sighting.package == package && result.phases[sighting.phase].wait.on >= Awaited::listener;
  });
}

}  // namespace

Verdict slow_filesystem(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::disk);
  if (seconds < noticeable_s) return std::nullopt;
  std::string evidence = "The program slept on files, for " + listed(heaviest(result, Kind::disk, 3)) + ".";
  if (const SlowFile* slowest = slowest_file(result)) {
    const bool is_library = contains(slowest->path, ".so");
    const bool is_mapped = !is_library && slowest->page_fault_s >= slowest->seconds / 2;
    evidence += fmt::format(" The longest wait was for {}{}{}{}.", is_mapped ? "page faults on the mapped file " : "",
                            slowest->path, is_library ? " and what it links" : "",
                            around.slow_filesystem ? ", on " + *around.slow_filesystem : "");
  }
  // A local disk that is read for the first time since a reboot is slow for a moment, and healthy.
  const bool is_severe = seconds >= (around.slow_filesystem ? 0.5 : 3) && seconds >= result.wall_s / 10;
  return Finding{"slow-filesystem", is_severe ? Severity::warning : Severity::note, evidence,
                 read_ahead(result, around, is_severe), seconds};
}

Verdict no_bytecode(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::bytecode);
  if (seconds < noticeable_s) return std::nullopt;
  const auto count = std::ranges::count(result.activities, Kind::bytecode, &Activity::kind);
  Finding finding{"no-bytecode", Severity::warning,
                  fmt::format("Python compiled {} source file{} with no usable .pyc file, for {}. ", count,
                              count == 1 ? "" : "s", listed(heaviest(result, Kind::bytecode, 3))),
                  "", seconds};
  if (around.bytecode_was_saved) {
    finding.severity = Severity::note;
    finding.evidence += "It saved the bytecode, so the next start will not.";
    finding.fix = "# Nothing, unless each start has a fresh copy of the install: then run compileall as it is built.\n";
  } else if (around.install_is_writable) {
    finding.evidence += "It saved nothing, so every start does.";
    finding.fix = compile_all(result, "");
  } else {
    finding.evidence += "The install is read-only, so every start does.";
    finding.needs_administrator = !has_recent_python(result);
    finding.fix = finding.needs_administrator
                      ? compile_all(result, "sudo ")
                      : move_bytecode(around.spare_place) +
                            advice("Or start it with `glowplug run`, which keeps bytecode of its own.");
  }
  return finding;
}

Verdict build_lock(const Result& result, const Surroundings& /*around*/) {
  const Phase* last = unfinished_phase(result);
  if (last == nullptr || last->kind != Kind::lock || last->seconds < noticeable_s) return std::nullopt;
  return Finding{"stale-build-lock", Severity::error,
                 "The program was still waiting for the lock of an extension's build: " + listed({*last}) +
                     ". A build that is killed leaves its lock behind.",
                 "# If no build of it is running anywhere:\nrm -- " + shell_quote(last->name) + "\n", last->seconds};
}

Verdict heavy_import(const Result& result, const Surroundings& around) {
  // Nobody can do without the framework itself.
  static const Strings needed{"torch", "jax", "jaxlib", "cupy", "tensorflow", standard_library};
  for (const Phase& phase : heaviest(result, Kind::import, needed.size() + 1)) {
    if (std::ranges::find(needed, phase.name) != needed.end()) continue;
    if (phase.seconds < heavy_import_s || phase.seconds < result.wall_s / 10) break;
    std::string evidence = "One package's own code was slow to import: " + listed({phase}) + ".";
    if (const Place* place = busiest_place(result, phase)) {
      evidence += " Most of that was " +
                  (place->calls.empty() ? "at " + place->where : "in " + place->calls.front().qualified) + ".";
    }
    std::string fix = advice("Import it only where it is needed.");
    if (may_be_imported_ahead(result, around, phase.name)) fix += offer_run(result, "Or have imports done ahead:");
    return Finding{"heavy-import", Severity::note, evidence, fix, phase.seconds};
  }
  return std::nullopt;
}

}  // namespace glowplug::trace
