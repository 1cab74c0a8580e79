#include "trace/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "trace/activities.hpp"
#include "trace/analysis.hpp"
#include "trace/kinds.hpp"

namespace glowplug::trace {
namespace {

using Verdict = std::optional<Finding>;

// Shorter waits are not worth a reader's time.
constexpr double noticeable_s = 0.25;

std::vector<Phase> heaviest(const Result& result, Kind kind, std::size_t count) {
  std::vector<Phase> phases;
  std::ranges::copy_if(result.phases, std::back_inserter(phases), [&](const Phase& p) { return p.kind == kind; });
  std::ranges::stable_sort(phases, std::greater(), &Phase::seconds);
  while (phases.size() > count || (phases.size() > 1 && phases.back().seconds < 0.05)) phases.pop_back();
  return phases;
}

// "libfoo.so (15.5 s, train.py:12), libbar.so (2.0 s)".
std::string listed(const std::vector<Phase>& phases) {
  Strings parts;
  for (const Phase& phase : phases) {
    parts.push_back(fmt::format("{} ({:.1f} s{}{})", phase.name.empty() ? "code of unknown origin" : phase.name,
                                phase.seconds, phase.where.empty() ? "" : ", ", phase.where));
  }
  return join(parts, ", ");
}

// Control characters would not survive being shown and pasted.
std::string command_to_paste(const Result& result) {
  const std::string command = shell_join(result.command);
  return printable(command) == command ? command : "COMMAND";
}

const Phase* unfinished_phase(const Result& result) {
  return result.interrupted ? phase_at(result, result.interrupted_at_s) : nullptr;
}

// What keeps the driver from remembering its work, with the cure; empty if nothing does.
std::pair<std::string, std::string> jit_cache_fault(const Surroundings& around) {
  const JitCache& cache = around.jit_cache;
  const std::string move = "export CUDA_CACHE_PATH=\"/var/tmp/$(id -un)-cuda-cache\"";
  if (cache.is_disabled) return {"CUDA_CACHE_DISABLE is set", "unset CUDA_CACHE_DISABLE"};
  if (!cache.place.is_writable) return {"its cache folder cannot be written", move};
  constexpr std::uint64_t too_small = 32 << 20;
  if (cache.limit_bytes < JitCache::largest_limit &&
      (cache.limit_bytes < too_small || around.jit_cache_bytes > cache.limit_bytes / 10 * 9)) {
    return {"its cache is too small", fmt::format("export CUDA_CACHE_MAXSIZE={}", JitCache::largest_limit)};
  }
  if (cache.place.remote) return {"its cache is on " + *cache.place.remote, move};
  return {};
}

Verdict ptx_jit(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::jit);
  if (seconds < noticeable_s) return std::nullopt;
  const auto owners = heaviest(result, Kind::jit, 3);
  const std::string evidence = "The driver compiled PTX for " + listed(owners);
  for (const std::string name : {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"}) {
    if (!is_driver_switch_on(around.environment, name)) continue;
    return Finding{"forced-jit", Severity::warning, evidence + ", as " + name + " tells it to.", "unset " + name,
                   seconds};
  }
  Finding finding{"ptx-jit", Severity::warning, evidence + ", for want of machine code for this GPU. ", "", seconds};
  if (const auto [fault, cure] = jit_cache_fault(around); !fault.empty()) {
    finding.evidence += "Later starts may be as slow, since " + fault + ".";
    finding.fix = cure + "\n";
  } else {
    finding.evidence += "It keeps what it has compiled, until the driver changes or its cache is lost.";
  }
  finding.fix += "glowplug warm -- " + command_to_paste(result) + "\n# For good, install or build it for this GPU.";
  if (!owners.front().file.empty()) {
    finding.fix += " To see what it has:\nglowplug inspect " + shell_quote(owners.front().file);
  }
  return finding;
}

Verdict slow_filesystem(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::disk);
  if (seconds < noticeable_s) return std::nullopt;
  std::string evidence = "The program slept on files, for " + listed(heaviest(result, Kind::disk, 3)) + ".";
  const auto slowest = std::ranges::find_if(result.slow_files, [](const auto& file) { return !file.path.empty(); });
  if (slowest != result.slow_files.end()) {
    evidence += fmt::format(" The longest wait was for {}{}{}.", slowest->path,
                            contains(slowest->path, ".so") ? " and what it links" : "",
                            around.slow_filesystem ? ", on " + *around.slow_filesystem : "");
  }
  // A local disk that is read for the first time since a reboot is slow for a moment, and healthy.
  const bool is_severe = seconds >= (around.slow_filesystem ? 0.5 : 3) && seconds >= result.wall_s / 10;
  std::string fix = "glowplug warm -- " + command_to_paste(result);
  if (around.slow_filesystem) fix += "\n# For good, keep these files on a local disk.";
  return Finding{"slow-filesystem", is_severe ? Severity::warning : Severity::note, evidence, fix, seconds};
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
    finding.fix = "# Nothing, unless each start has a fresh copy of the install: then run compileall as it is built.";
  } else if (around.install_is_writable) {
    finding.evidence += "It saved nothing, so every start does.";
    const std::string compile_all = shell_quote(result.python) + " -m compileall -q -j 0 ";
    Strings sources;
    Strings lines;
    for (const Phase& phase : heaviest(result, Kind::bytecode, 20)) {
      const auto package = std::ranges::find(result.imports, phase.name, &PackageImport::package);
      fs::path source = package != result.imports.end() && !package->file.empty() ? package->file : phase.file;
      if (source.filename() == "__init__.py") source = source.parent_path();
      if (phase.name != standard_library) {
        sources.push_back(source);
        continue;
      }
      while (source.has_filename() && !source.filename().native().starts_with("python")) source = source.parent_path();
      if (source.has_filename())
        lines.push_back(compile_all + "-x 'packages|/tests?/' " + shell_quote(source.native()));
    }
    if (!sources.empty()) lines.insert(lines.begin(), compile_all + shell_join(sources));
    finding.fix = join(lines, "\n");
  } else {
    finding.evidence += "The install is read-only, so every start does.";
    finding.fix = "unset PYTHONDONTWRITEBYTECODE\nexport PYTHONPYCACHEPREFIX=\"$HOME/.cache/pycache\"";
  }
  return finding;
}

std::string ask_the_doctor(const Result& result) {
  return "glowplug doctor" + (result.python.empty() ? "" : " --python " + shell_quote(result.python));
}

Verdict driver_hung(const Result& result, const Surroundings& /*around*/) {
  const Phase* last = unfinished_phase(result);
  if (last == nullptr ||
      (last->kind != Kind::driver_init && last->kind != Kind::context && last->kind != Kind::driver)) {
    return std::nullopt;
  }
  double seconds = 0;
  for (const Activity& call : result.activities) {
    const bool never_ended = call.start_s <= result.interrupted_at_s && call.end_s() >= result.wall_s - 0.01;
    if (call.kind == last->kind && never_ended) seconds = std::max(seconds, call.seconds);
  }
  if (seconds < 1) return std::nullopt;
  return Finding{"driver-hung", Severity::error,
                 fmt::format("The driver had not answered after {:.1f} s, in {}.", seconds, result.unfinished),
                 "# Look for a lost GPU, or Xid errors:\nglowplug doctor", seconds};
}

Verdict slow_driver_start(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::driver_init);
  std::map<int, double> by_process;
  double longest_s = 0;
  for (const Activity& call : result.activities) {
    if (call.kind == Kind::driver_init) longest_s = std::max(longest_s, by_process[call.pid] += call.seconds);
  }
  if (std::min(seconds, longest_s) < slow_driver_start_s || driver_hung(result, around)) return std::nullopt;
  const std::string evidence = "The driver was slow to start, in " + listed(heaviest(result, Kind::driver_init, 2)) +
                               ". That time was neither the disk's nor JIT. ";
  if (around.is_persistent == false) {
    return Finding{"no-persistence", Severity::warning,
                   evidence + "Persistence mode is off, so it starts each GPU afresh for each process.",
                   "glowplug hold\n# For good, as an administrator: nvidia-smi -pm 1", seconds};
  }
  return Finding{
      "slow-driver", Severity::warning, evidence + (around.is_persistent ? "Persistence mode is on." : ""),
      std::string(around.is_persistent ? "" : "glowplug hold\n") +
          "# Look for many GPUs, a lost one, or a setting that a colleague lacks (--compare):\nglowplug doctor",
      seconds};
}

Verdict eager_loading(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::context) + result.seconds_of(Kind::kernel_load);
  if (seconds < 2 * noticeable_s || lowercase(around.environment.text("CUDA_MODULE_LOADING")) != "eager") {
    return std::nullopt;
  }
  return Finding{"eager-loading", Severity::warning,
                 "CUDA_MODULE_LOADING=EAGER makes the driver load every kernel of every library, used or not. The "
                 "seconds are those of the context and of loading kernels.",
                 "unset CUDA_MODULE_LOADING", seconds};
}

Verdict build_lock(const Result& result, const Surroundings& /*around*/) {
  const Phase* last = unfinished_phase(result);
  if (last == nullptr || last->kind != Kind::lock || last->seconds < noticeable_s) return std::nullopt;
  return Finding{"stale-build-lock", Severity::error,
                 "The program was still waiting for the lock of an extension's build: " + listed({*last}) +
                     ". A build that is killed leaves its lock behind.",
                 "# If no build of it is running anywhere:\nrm -- " + shell_quote(last->name), last->seconds};
}

Verdict compile_cache(const Result& result, const Surroundings& /*around*/) {
  const double seconds = result.seconds_of(Kind::compiler);
  if (seconds < 1) return std::nullopt;
  return Finding{
      "compile-cache", Severity::note, "Compilers ran: " + listed(heaviest(result, Kind::compiler, 3)) + ".",
      "# If a second run compiles as much, a cache is off or gets lost. To find which:\n" + ask_the_doctor(result),
      seconds};
}

Verdict heavy_import(const Result& result, const Surroundings& /*around*/) {
  // Nobody can do without the framework itself.
  static const Strings needed{"torch", "jax", "jaxlib", "cupy", "tensorflow", standard_library};
  for (const Phase& phase : heaviest(result, Kind::import, needed.size() + 1)) {
    if (std::ranges::find(needed, phase.name) != needed.end()) continue;
    if (phase.seconds < 1 || phase.seconds < result.wall_s / 10) break;
    return Finding{
        "heavy-import", Severity::note, "One package's own code was slow to import: " + listed({phase}) + ".",
        "# Import it only where it is needed, or have imports done ahead:\nglowplug run -- " + command_to_paste(result),
        phase.seconds};
  }
  return std::nullopt;
}

// PyTorch asks how much memory is free for a workspace, then runs each plan once or twice and waits for an event.
// Runs that it does not wait for are real ones.
Verdict cudnn_search(const Result& result, const Surroundings& /*around*/) {
  double seconds = 0;
  int trials = 0;
  std::string where;
  const Activity* search = nullptr;
  double counted_until_s = 0;
  int runs = 0;
  for (const Activity& call : result.activities) {
    if (search != nullptr && search->thread != call.thread) search = nullptr;
    if (call.detail.starts_with("cudnnFind")) {
      seconds += call.seconds;
      trials += 10;
      where = call.where;
    } else if (contains(call.detail, "MemGetInfo")) {
      search = &call;
      counted_until_s = call.start_s;
      runs = 0;
    } else if (call.detail == "cudnnBackendExecute") {
      if (++runs > 2) search = nullptr;
    } else if (search != nullptr && runs > 0 && contains(call.detail, "EventSynchronize")) {
      seconds += call.end_s() - std::exchange(counted_until_s, call.end_s());
      ++trials;
      where = search->where;
      runs = 0;
    }
  }
  if (trials < 10 || seconds < noticeable_s) return std::nullopt;
  return Finding{
      "cudnn-search", Severity::note,
      "cuDNN timed its algorithms, as it does at each new shape" + (where.empty() ? "" : " (" + where + ")") + ".",
      "# In short runs, or where shapes vary, set torch.backends.cudnn.benchmark = False", seconds};
}

Verdict driver_error(const Result& result, const Surroundings& /*around*/) {
  static const std::map<int, std::pair<const char*, const char*>> causes{
      {34, {"wrong-library", "the libcuda that was loaded is the toolkit's stub"}},
      {35, {"driver-too-old", "the driver is missing, or older than the program's CUDA runtime"}},
      {100, {"no-driver", "the driver sees no GPU"}},
      {209, {"no-kernel-image", "it has no code that runs on this GPU"}},
      {222, {"driver-too-old", "its PTX is newer than the driver"}},
      {802, {"fabric-manager", "the system is not ready"}},
      {803, {"wrong-library", "libcuda does not match the kernel's driver"}},
      {804, {"wrong-library", "this GPU does not support the compatibility package"}},
      {999, {"uvm-missing", "an unknown error, most often for want of the nvidia_uvm module"}}};
  const bool has_failed = result.wait_status != 0 && !result.interrupted;
  for (const DriverError& error : result.driver_errors) {
    const auto cause = causes.find(error.code);
    const bool is_about_code = error.code == 209 || error.code == 222;
    if (cause == causes.end() || (error.call == "cuInit" || error.code == 35) == is_about_code) continue;
    // Libraries try code that does not fit and then other code, and programs fall back on the CPU.
    if (is_about_code && !has_failed) continue;
    const Severity if_survived = error.code == 100 || error.code == 35 ? Severity::note : Severity::warning;
    const bool has_owner = is_about_code && !error.library.empty();
    const bool has_driver =
        std::ranges::any_of(result.libraries, [](auto& path) { return contains(path, "/libcuda.so"); });
    return Finding{error.code == 35 && !has_driver ? "no-driver" : cause->second.first,
                   has_failed ? Severity::error : if_survived,
                   fmt::format("{} failed with error {}{}: {}.", error.call, error.code,
                               has_owner ? " for " + error.library : "", cause->second.second),
                   has_owner ? "# Install or build it for this GPU and driver. To see what it has:\nglowplug inspect " +
                                   shell_quote(error.library)
                             : ask_the_doctor(result)};
  }
  return std::nullopt;
}

}  // namespace

Findings diagnose(const Result& result, const Surroundings& around) {
  Findings findings;
  for (const auto check : {driver_error, driver_hung, build_lock, ptx_jit, slow_filesystem, no_bytecode,
                           slow_driver_start, eager_loading, compile_cache, heavy_import, cudnn_search}) {
    if (Verdict finding = check(result, around)) findings.push_back(std::move(*finding));
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity != Severity::error, -finding.seconds.value_or(0));
  });
  return findings;
}

}  // namespace glowplug::trace
