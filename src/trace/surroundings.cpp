#include "trace/surroundings.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "host/filesystems.hpp"
#include "host/gpus.hpp"
#include "host/python_install.hpp"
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

Strings large_libraries_beside(const std::string& file, Strings libraries) {
  struct stat slow{};
  if (::stat(file.c_str(), &slow) != 0) return {};
  std::erase_if(libraries, [&](const std::string& path) {
    struct stat own{};
    return ::stat(path.c_str(), &own) != 0 || own.st_dev != slow.st_dev || own.st_size <= large_library_mib << 20;
  });
  for (std::string& path : libraries) path = real_path(path);
  return libraries;
}

bool is_python(const Strings& command, const Environment& environment) {
  try {
    return python_of_command(command, environment).has_value();
  } catch (const Error&) {
    return false;  // the program has removed itself
  }
}

}  // namespace

Surroundings surroundings_of(const Result& result, const Environment& environment) {
  Surroundings around{.environment = environment};
  // A filesystem that hung the program would hang us too.
  if (const Phase* last = unfinished_phase(result); last != nullptr && last->kind == Kind::disk) return around;
  around.command_is_python = is_python(result.command, environment);
  if (result.seconds_of(Kind::jit) + result.seconds_of(Kind::bytecode) > 0)
    around.spare_place = find_spare_place(environment);
  if (result.seconds_of(Kind::jit) > 0) {
    const JitCache cache = find_jit_cache(environment);
    around.jit_cache_faults = faults_of(cache, bytes_in(cache), 0, around.spare_place);
  }
  if (result.seconds_of(Kind::driver_init) >= slow_driver_start_s && !result.interrupted) {
    const GpuSurvey survey = survey_gpus(Seconds(3));
    if (!survey.gpus.empty()) around.is_persistent = std::ranges::all_of(survey.gpus, &Gpu::persistent);
  }
  const auto slowest = std::ranges::find_if(result.slow_files, [](const auto& file) { return !file.path.empty(); });
  if (slowest != result.slow_files.end()) {
    around.slow_filesystem = remote_filesystem(slowest->path);
    around.large_slow_libraries = large_libraries_beside(slowest->path, result.libraries);
  }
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
