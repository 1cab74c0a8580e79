#include "doctor/fact_sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

class Sheet {
 public:
  void add(std::string name, std::string value) {
    if (!value.empty()) details.push_back({std::move(name), std::move(value)});
  }
  std::vector<Detail> details;
};

std::string place_text(const CachePlace& place) {
  if (place.folder.empty()) return "none";
  return fmt::format("{} ({}{}{})", place.folder.native(), place.remote.value_or("local"),
                     place.is_writable ? "" : ", not writable", place.is_ephemeral ? ", ephemeral" : "");
}

void add_gpus(const Facts& facts, Sheet& sheet) {
  Strings names;
  for (const auto& gpu : facts.target.gpus) names.push_back(gpu_text(gpu));
  sheet.add("gpu", join(names, ", "));
  if (facts.target.cuda_version > 0) {
    sheet.add("driver", fmt::format("{} (CUDA {})", facts.target.driver, cuda_text(facts.target.cuda_version)));
  }
  sheet.add("kernel_module", facts.kernel.module_version);
  if (!facts.driver) return;
  const auto& [survey, start, held_seconds, single_gpu_seconds] = *facts.driver;
  if (!survey.gpus.empty()) {
    sheet.add("gpus_present", std::to_string(survey.gpus.size()));
    sheet.add("gpus_visible", std::to_string(start.visible_gpus));
    sheet.add("persistence", facts.driver->is_persistent() ? "on" : "off");
  }
  sheet.add("cuinit", start.started() ? fmt::format("{:.2f} s", start.seconds) : start.description());
  if (held_seconds) sheet.add("cuinit_held", fmt::format("{:.2f} s", *held_seconds));
}

void add_install(const Facts& facts, Sheet& sheet) {
  if (facts.python) sheet.add("python", facts.python->version + " at " + facts.python->executable.native());
  if (facts.python) sheet.add("enabled", facts.enabling);
  for (const Package& package : facts.packages) {
    const Copy& copy = package.imported;
    sheet.add("package." + package.name, (copy.version.empty() ? "" : copy.version + " ") + "at " + copy.path.native());
  }
  if (facts.libraries.cuda_version > 0) sheet.add("built_with_cuda", cuda_text(facts.libraries.cuda_version));
  sheet.add("library.libcuda.so.1", facts.libraries.libcuda.real);
  for (const ChosenLibrary& library : facts.libraries.cuda) sheet.add("library." + library.name, library.real);
  if (facts.read_times) {
    sheet.add("filesystem", facts.read_times->remote.value_or("local"));
    sheet.add("file_open", fmt::format("{:.2f} ms", facts.read_times->first_ms));
  }
  sheet.add("jit_cache", place_text(facts.jit_cache.place));
  if (const auto& [folder, count, mib] = facts.snapshots; count > 0)
    sheet.add("snapshots", fmt::format("{} ({:.0f} MiB) in {}", count, mib, folder.native()));
  for (const CompilerCache& cache : facts.compiler_caches) {
    sheet.add("cache." + lowercase(words(cache.owner).front()), place_text(cache.place));
  }
}

void add_limits(const Facts& facts, Sheet& sheet) {
  sheet.add("kernel", facts.kernel.release);
  sheet.add("container", facts.limits.in_container ? "yes" : "no");
  sheet.add("cores", std::to_string(facts.limits.cores));
  if (facts.limits.cpu_quota) sheet.add("cpu_quota", fmt::format("{:g}", *facts.limits.cpu_quota));
  sheet.add("open_files", std::to_string(facts.limits.open_files));
}

// Even a harmless variable shows only a number, a list of numbers or a word that CUDA knows.
std::string shown_value(const std::string& name, const std::string& value) {
  constexpr std::array harmless{"CUDA_CACHE_DISABLE",      "CUDA_CACHE_MAXSIZE",       "CUDA_DEVICE_ORDER",
                                "CUDA_DISABLE_PTX_JIT",    "CUDA_FORCE_JIT",           "CUDA_FORCE_PTX_JIT",
                                "CUDA_LAUNCH_BLOCKING",    "CUDA_MODULE_DATA_LOADING", "CUDA_MODULE_LOADING",
                                "CUDA_VISIBLE_DEVICES",    "MKL_NUM_THREADS",          "OMP_NUM_THREADS",
                                "PYTHONDONTWRITEBYTECODE", "PYTHONNOUSERSITE"};
  constexpr std::array keywords{"EAGER", "LAZY", "PCI_BUS_ID", "FASTEST_FIRST"};
  if (value.empty()) return "(empty)";
  const bool is_plain =
      value.find_first_not_of("0123456789,- ") == std::string::npos || std::ranges::count(keywords, value) > 0;
  return is_plain && std::ranges::count(harmless, name) > 0 ? value : "(set)";
}

void add_variables(const Environment& environment, Sheet& sheet) {
  constexpr std::array prefixes{"CUBLAS", "CUDA_",   "CUDNN", "CUPY_",  "JAX_",    "LD_",   "MKL_",    "NCCL_",
                                "NUMBA_", "NVIDIA_", "OMP_",  "PYTHON", "PYTORCH", "TORCH", "TRITON_", "XLA_"};
  Strings names = environment.names();
  std::ranges::sort(names);
  for (const auto& name : names) {
    if (std::ranges::none_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); })) continue;
    sheet.add("variable." + name, shown_value(name, environment.text(name)));
  }
}

}  // namespace

std::vector<Detail> fact_sheet(const Facts& facts) {
  Sheet sheet;
  add_gpus(facts, sheet);
  add_install(facts, sheet);
  add_limits(facts, sheet);
  add_variables(facts.environment, sheet);
  const auto add_run = [&](const auto& run) {
    sheet.add("run", fmt::format("{:.2f} s", run.wall_seconds));
    sheet.add("run_status", run.was_cut_short ? "cut short" : std::to_string(run.exit_status));
  };
  if (facts.prepared_run) {
    add_run(*facts.prepared_run);
    sheet.add("run_level", facts.prepared_run->level);
    sheet.add("run_served_by", facts.prepared_run->served_by);
  }
  if (facts.run) {
    add_run(*facts.run);
    sheet.add("run_longest_parts", facts.run->longest_parts);
    sheet.add("run_unobserved", join(facts.run->limits, " "));
  }
  return sheet.details;
}

}  // namespace glowplug::doctor
