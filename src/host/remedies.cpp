#include "host/remedies.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "host/state_folders.hpp"

namespace glowplug {

std::string advice(std::string_view text) {
  return "# " + printable(text) + "\n";
}

std::string restart_wsl_driver() {
  return advice("Remove any NVIDIA driver from Linux, so that the loader finds the libcuda in /usr/lib/wsl/lib.") +
         advice("In Windows, install or update NVIDIA's driver, then run: wsl --shutdown");
}

// Beside glowplug's own cache, so that clearing that one leaves it be. In a container, only a volume lasts.
CachePlace find_spare_place(const Environment& environment) {
  CachePlace usual = examine_cache_place(cache_folder(environment).native() + "-local");
  if (usual.is_good()) return usual;
  if (!usual.is_ephemeral) return examine_cache_place(fmt::format("/var/tmp/glowplug-{}-local", ::geteuid()));
  for (const auto& line : split(try_read_file("/proc/self/mounts").value_or(""), '\n')) {
    const Strings fields = words(line);
    if (fields.size() < 2 || !fields[0].starts_with("/dev/") || contains(fields[1], "\\")) continue;
    if (fields[1].starts_with("/etc") || fields[1].starts_with("/dev") || fields[1].starts_with("/usr")) continue;
    CachePlace volume = examine_cache_place(fs::path(fields[1]) / fmt::format(".glowplug-{}", ::geteuid()));
    if (volume.is_good()) return volume;
  }
  return usual;
}

std::string move_cache(const CachePlace& spare, std::string_view variable, std::string_view name) {
  if (!spare.is_writable || spare.remote) return advice(fmt::format("Set {} to a folder on a local disk.", variable));
  // `install` fails on a folder that someone else has made, whose files must not be run.
  return fmt::format("install -d -m 700 {0} {1} && export {2}={1}\n", shell_quote(spare.folder.native()),
                     shell_quote((spare.folder / name).native()), variable);
}

// With a prefix, Python ignores the bytecode that is installed, so it must be free to write more.
std::string move_bytecode(const CachePlace& spare) {
  return move_cache(spare, "PYTHONPYCACHEPREFIX", "pycache") + "unset PYTHONDONTWRITEBYTECODE\n";
}

std::string read_libraries_whole(std::string_view lister) {
  return advice("And the rest of the large libraries:") +
         fmt::format("{} | xargs -0r -n 1 -P 32 cat > /dev/null\n", lister);
}

std::string forces_jit(const Environment& environment) {
  for (const char* variable : {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"}) {
    if (is_driver_switch_on(environment, variable)) return variable;
  }
  return "";
}

std::string forces_eager_loading(const Environment& environment) {
  for (const char* variable : {"CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING"}) {
    if (lowercase(environment.text(variable)) == "eager") return variable;
  }
  return "";
}

std::vector<JitCacheFault> faults_of(const JitCache& cache, std::uint64_t used_bytes, std::uint64_t ptx_bytes,
                                     const CachePlace& spare) {
  using Kind = JitCacheFault::Kind;
  constexpr std::uint64_t too_small_for_one_library = 32U << 20U;
  const std::uint64_t limit = cache.limit_bytes;
  const bool is_small = used_bytes >= limit / 10 * 9 || limit < std::max(ptx_bytes, too_small_for_one_library);
  const std::string move = move_cache(spare, "CUDA_CACHE_PATH", "ComputeCache");
  std::vector<JitCacheFault> faults;
  if (cache.is_disabled) faults.push_back({Kind::disabled, "CUDA_CACHE_DISABLE is set", "unset CUDA_CACHE_DISABLE\n"});
  if (is_small && limit < JitCache::largest_limit) {
    faults.push_back({Kind::small, "its cache is too small",
                      fmt::format("export CUDA_CACHE_MAXSIZE={}\n", JitCache::largest_limit)});
  }
  if (!cache.place.is_writable) faults.push_back({Kind::unwritable, "its cache folder cannot be written", move});
  if (cache.place.remote) faults.push_back({Kind::remote, "its cache is on " + *cache.place.remote, move});
  return faults;
}

std::string compile_ptx_once(const std::vector<JitCacheFault>& faults, std::string_view targets) {
  std::string lines = advice("Compile it once for each machine, on all cores:");
  for (const JitCacheFault& fault : faults) lines += contains(lines, fault.cure) ? "" : fault.cure;
  return lines + fmt::format("glowplug warm {}\n", targets);
}

}  // namespace glowplug
