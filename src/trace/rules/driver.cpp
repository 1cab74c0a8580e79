#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "trace/analysis.hpp"
#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

// By name, since warm cannot know of a library that the program opens itself.
std::string owners_to_warm(const Result& result, const Surroundings& around) {
  Strings files;
  for (const Phase& phase : heaviest(result, Kind::jit, result.phases.size())) {
    if (!phase.file.empty()) files.push_back(phase.file);
  }
  return files.empty() ? warm_target(result, around) : shell_join(files);
}

// "It spent 61.0 s asleep on /dev/nvidia2, 2.5 s running."
std::string how_it_waited(const DriverStart& start) {
  std::vector<std::pair<double, std::string>> parts{
      {start.running_s, "running"}, {start.other_sleep_s, "asleep on a lock, a timer or another process"}};
  for (const auto& [device, seconds] : start.sleep_by_device) parts.emplace_back(seconds, "asleep on " + device);
  std::ranges::sort(parts, std::greater());
  Strings said;
  for (const auto& [seconds, what] : parts) {
    if (said.empty() || seconds >= parts.front().first / 10) said.push_back(fmt::format("{:.1f} s {}", seconds, what));
  }
  return "It spent " + join(said, ", ") + ".";
}

std::string start_early(const Result& result) {
  if (result.python.empty())
    return advice("Start the GPU in the background: call glowplug_start() of glowplug.h first in main().");
  if (!has_recent_python(result))
    return advice("Make the first GPU call on a thread, while the program loads its data.");
  return offer_run(result, "Have it done ahead, from the second run on:") +
         advice("Or in the background, with this as the program's first line: import glowplug; glowplug.start()");
}

// A program that starts the GPU on another thread may be asleep meanwhile, but has nothing to gain.
double on_main_threads(const Result& result, Kind kind) {
  double seconds = 0;
  for (const Activity& call : result.activities)
    seconds += call.kind == kind && call.thread == call.pid ? call.seconds : 0;
  return std::min(seconds, result.seconds_of(kind));
}

}  // namespace

Verdict driver_error(const Result& result, const Surroundings& around) {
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
    if (const std::string variable = forces_jit(around.environment); error.code == 209 && !variable.empty()) {
      return Finding{
          "forced-jit", Severity::error,
          fmt::format(
              "{} failed with error 209: {} makes the driver ignore all machine code, and not all of it has PTX.",
              error.call, variable),
          stop_forcing_jit};
    }
    const Severity if_survived = error.code == 100 || error.code == 35 ? Severity::note : Severity::warning;
    const bool has_owner = is_about_code && !error.library.empty();
    const bool has_driver =
        std::ranges::any_of(result.libraries, [](auto& path) { return contains(path, "/libcuda.so"); });
    return Finding{error.code == 35 && !has_driver ? "no-driver" : cause->second.first,
                   has_failed ? Severity::error : if_survived,
                   fmt::format("{} failed with error {}{}: {}.", error.call, error.code,
                               has_owner ? " for " + error.library : "", cause->second.second),
                   has_owner ? "# Install or build it for this GPU and driver. To see what it has:\nglowplug inspect " +
                                   shell_quote(error.library) + "\n"
                             : ask_the_doctor(result, around, "To check the driver and its libraries:")};
  }
  return std::nullopt;
}

Verdict driver_hung(const Result& result, const Surroundings& around) {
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
                 fmt::format("The driver had not answered after {:.1f} s, in {}.", seconds, result.unfinished) +
                     (last->kind == Kind::driver_init ? " " + how_it_waited(result.driver_start) : ""),
                 ask_the_doctor(result, around, "Look for a lost GPU, or Xid errors:"), seconds};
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
                               ". " + how_it_waited(result.driver_start) + " None of that was the disk's or JIT. ";
  if (around.is_persistent == false) {
    return Finding{"no-persistence", Severity::warning,
                   evidence + "Persistence mode is off, so it starts each GPU afresh for each process.",
                   "glowplug hold\n# For good, as an administrator: nvidia-smi -pm 1\n", seconds};
  }
  return Finding{"slow-driver", Severity::warning, evidence + (around.is_persistent ? "Persistence mode is on." : ""),
                 std::string(around.is_persistent ? "" : "glowplug hold\n") +
                     ask_the_doctor(result, around,
                                    "Look for many GPUs, a lost one, or a setting that a colleague lacks (--compare):"),
                 seconds};
}

Verdict ptx_jit(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::jit);
  if (seconds < noticeable_s) return std::nullopt;
  const auto owners = heaviest(result, Kind::jit, 3);
  std::string evidence = "The driver compiled PTX for " + listed(owners);
  if (const std::string variable = forces_jit(around.environment); !variable.empty()) {
    return Finding{"forced-jit", Severity::warning, evidence + ", as " + variable + " tells it to.", stop_forcing_jit,
                   seconds};
  }
  Strings faults;
  for (const JitCacheFault& fault : around.jit_cache_faults) faults.push_back(fault.clause);
  evidence += ", for want of machine code for this GPU. ";
  evidence += faults.empty() ? "It keeps what it has compiled, until the driver changes or its cache is lost."
                             : "Later starts may be as slow, since " + join(faults, " and ") + ".";
  std::string fix = compile_ptx_once(around.jit_cache_faults, owners_to_warm(result, around)) +
                    "# For good, install or build it for this GPU.";
  if (!owners.front().file.empty()) fix += " To see what it has:\nglowplug inspect " + shell_quote(owners.front().file);
  return Finding{"ptx-jit", Severity::warning, evidence, fix + "\n", seconds};
}

Verdict eager_loading(const Result& result, const Surroundings& around) {
  const double seconds = result.seconds_of(Kind::context) + result.seconds_of(Kind::kernel_load);
  const std::string variable = forces_eager_loading(around.environment);
  if (seconds < 2 * noticeable_s || variable.empty()) return std::nullopt;
  return Finding{"eager-loading", Severity::warning,
                 variable +
                     "=EAGER makes the driver load all GPU code of every library, used or not. The "
                     "seconds are those of the context and of loading kernels.",
                 "export " + variable + "=LAZY\n", seconds};
}

// What even a healthy start pays, unless another rule has a better reason for it.
Verdict first_call(const Result& result, const Surroundings& around) {
  const auto context = heaviest(result, Kind::context, 1);
  if (context.empty() || driver_hung(result, around) || eager_loading(result, around)) return std::nullopt;
  const double driver_s = slow_driver_start(result, around) ? 0 : on_main_threads(result, Kind::driver_init);
  const double seconds = driver_s + on_main_threads(result, Kind::context);
  if (seconds < noticeable_s) return std::nullopt;
  const std::string& where = context.front().where;
  std::string evidence =
      fmt::format("The first use of the GPU{} waited for {}a CUDA context to be made, as it does in every process.",
                  where.empty() ? "" : " (" + where + ")", driver_s > 0 ? "the driver to start and " : "");
  if (const double more_s = result.seconds_of(Kind::kernel_load) + result.seconds_of(Kind::library_setup);
      more_s >= noticeable_s) {
    evidence += fmt::format(" Loading kernels and setting up libraries took {:.1f} s more.", more_s);
  }
  return Finding{"first-call", Severity::note, evidence, start_early(result), seconds};
}

}  // namespace glowplug::trace
