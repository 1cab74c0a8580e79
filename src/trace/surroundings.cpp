#include "trace/surroundings.hpp"

#include <algorithm>

#include "host/filesystems.hpp"
#include "host/gpus.hpp"
#include "trace/analysis.hpp"

namespace glowplug::trace {
namespace {

// Whether the run left a .pyc file for a source that it had to compile.
bool has_fresh_bytecode(const fs::path& source, double run_s, const Environment& environment) {
  const fs::path prefix = environment.text("PYTHONPYCACHEPREFIX");
  const fs::path folder =
      prefix.empty() ? source.parent_path() / "__pycache__" : prefix / source.parent_path().relative_path();
  return std::ranges::any_of(list_folder(folder), [&](const std::string& name) {
    if (!name.starts_with(source.stem().native() + ".")) return false;
    std::error_code error;
    const Seconds age = fs::file_time_type::clock::now() - fs::last_write_time(folder / name, error);
    constexpr double clock_slack_s = 60;  // a file server has a clock of its own
    return !error && age.count() < run_s + clock_slack_s;
  });
}

}  // namespace

Surroundings surroundings_of(const Result& result, const Environment& environment) {
  Surroundings around{.environment = environment};
  // A filesystem that hung the program would hang us too.
  const Phase* last = result.interrupted ? phase_at(result, result.interrupted_at_s) : nullptr;
  if (last != nullptr && last->kind == Kind::disk) {
    around.jit_cache.place.is_writable = true;
    return around;
  }
  if (result.seconds_of(Kind::jit) > 0) {
    around.jit_cache = find_jit_cache(environment);
    around.jit_cache_bytes = bytes_in(around.jit_cache);
  }
  if (result.seconds_of(Kind::driver_init) >= slow_driver_start_s && !result.interrupted) {
    const GpuSurvey survey = survey_gpus(Seconds(3));
    if (!survey.gpus.empty()) around.is_persistent = std::ranges::all_of(survey.gpus, &Gpu::persistent);
  }
  const auto slowest = std::ranges::find_if(result.slow_files, [](const auto& file) { return !file.path.empty(); });
  if (slowest != result.slow_files.end()) around.slow_filesystem = remote_filesystem(slowest->path);
  const Phase* compiled = nullptr;
  for (const Phase& phase : result.phases) {
    if (phase.kind == Kind::bytecode && (compiled == nullptr || phase.seconds > compiled->seconds)) compiled = &phase;
  }
  if (compiled != nullptr) {
    around.bytecode_was_saved = has_fresh_bytecode(compiled->file, result.wall_s, environment);
    around.install_is_writable = can_write_in(fs::path(compiled->file).parent_path() / "__pycache__");
  }
  return around;
}

}  // namespace glowplug::trace
