#include "trace/surroundings.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "host/filesystems.hpp"
#include "host/gpus.hpp"
#include "host/python_install.hpp"
#include "probe/trace/log_format.hpp"
#include "trace/analysis.hpp"
#include "trace/switches.hpp"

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

// The first by which other machines can reach this one, or else the usual stand-in.
std::string own_address() {
  std::array<char, INET_ADDRSTRLEN> text{"127.0.1.1"};
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) return text.data();
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    const bool is_usable = (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
    if (!is_usable || each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr, text.data(), text.size());
    break;
  }
  ::freeifaddrs(all);
  return text.data();
}

fs::path matplotlib_folder(const Environment& environment) {
  if (!environment.text("MPLCONFIGDIR").empty()) return environment.text("MPLCONFIGDIR");
  const fs::path caches = environment.text("XDG_CACHE_HOME");
  return (caches.empty() ? fs::path(environment.text("HOME") + "/.cache") : caches) / "matplotlib";
}

void look_into_waits(const Result& result, Surroundings& around) {
  for (const Sighting& sighting : result.sightings) {
    const Awaited on = result.phases[sighting.phase].wait.on;
    if (on == Awaited::lookup && around.host_name.empty()) {
      std::array<char, 256> name{};
      ::gethostname(name.data(), name.size() - 1);
      around.host_name = name.data();
      around.host_address = own_address();
      around.is_root = ::geteuid() == 0;
    }
    if (on != Awaited::network || sighting.package.empty() || !sighting.place || sighting.seconds < 0.1) continue;
    for (const Call& call : sighting.place->calls) {
      if (!call.function.starts_with(sighting.package)) continue;
      for (const std::string& name : switches_in(try_read_file(call.file).value_or(""))) {
        Strings& known = around.switches[sighting.package];
        if (std::ranges::count(known, name) == 0) known.push_back(name);
      }
    }
  }
}

void look_into_caches(const Result& result, Surroundings& around) {
  double longest_build_s = 0;
  for (const Phase& phase : result.phases) {
    const bool is_build = phase.kind == Kind::compiler && phase.name.starts_with(probe::extension_compiler);
    if (!is_build || phase.seconds < longest_build_s) continue;
    longest_build_s = phase.seconds;
    around.extension_folder = examine_cache_place(phase.file);
  }
  const bool has_fonts = std::ranges::count(result.imports, "matplotlib", &PackageImport::package) > 0;
  if (has_fonts) around.font_cache = examine_cache_place(matplotlib_folder(around.environment));
  if (has_fonts || longest_build_s + result.seconds_of(Kind::jit) + result.seconds_of(Kind::bytecode) > 0) {
    around.spare_place = find_spare_place(around.environment);
  }
}

}  // namespace

Surroundings surroundings_of(const Result& result, const Environment& environment) {
  Surroundings around{.environment = environment};
  // A filesystem that hung the program would hang us too.
  if (const Phase* last = unfinished_phase(result); last != nullptr && last->kind == Kind::disk) return around;
  around.command_is_python = is_python(result.command, environment);
  look_into_waits(result, around);
  look_into_caches(result, around);
  if (result.seconds_of(Kind::jit) > 0) {
    const JitCache cache = find_jit_cache(environment);
    around.jit_cache_faults = faults_of(cache, bytes_in(cache), 0, around.spare_place);
  }
  if (result.seconds_of(Kind::driver_init) >= slow_driver_start_s && !result.interrupted) {
    const GpuSurvey survey = survey_gpus(Seconds(3));
    if (!survey.gpus.empty()) around.is_persistent = std::ranges::all_of(survey.gpus, &Gpu::persistent);
  }
  if (const SlowFile* slowest = slowest_file(result)) {
    if (struct stat status{}; ::stat(slowest->path.c_str(), &status) == 0) around.slowest_file_bytes = status.st_size;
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
