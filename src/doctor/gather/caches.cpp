#include <algorithm>

#include "base/file_stamp.hpp"
#include "doctor/gather/parts.hpp"
#include "host/compile_caches.hpp"
#include "host/remedies.hpp"
#include "host/state_folders.hpp"
#include "snapshot/store.hpp"

namespace glowplug::doctor {
namespace {

// The first of these variables that is set, or else `usual`.
fs::path folder_from(const Environment& environment, std::initializer_list<const char*> variables,
                     const fs::path& usual) {
  for (const char* variable : variables) {
    if (!environment.text(variable).empty()) return environment.text(variable);
  }
  return usual;
}

struct Folders {
  explicit Folders(const Environment& environment)
      : home(folder_from(environment, {"HOME"}, "/")),
        cache(folder_from(environment, {"XDG_CACHE_HOME"}, home / ".cache")),
        temporary(folder_from(environment, {"TMPDIR", "TEMP", "TMP"}, "/tmp")),
        extensions(folder_from(environment, {"TORCH_EXTENSIONS_DIR"}, cache / "torch_extensions")) {}
  fs::path home, cache, temporary, extensions;
};

struct Switch {
  const char* variable;
  bool off_when_on = true;
};

struct KnownCache {
  const char* package;
  const char* owner;
  const char* variable;
  fs::path usual;
  std::vector<Switch> switches;
};

std::vector<KnownCache> known_caches(const Environment& environment, const std::string& user) {
  const Folders at(environment);

  return {
      {"triton",
       "Triton",
       triton_cache.variable,
       folder_from(environment, {triton_home_variable}, at.home) / triton_cache.subfolder,
       {{"TRITON_ALWAYS_COMPILE"}}},
      {"torch",
       "Inductor",
       "TORCHINDUCTOR_CACHE_DIR",
       at.temporary / ("torchinductor_" + user),
       {{"TORCHINDUCTOR_FORCE_DISABLE_CACHES"},
        {"TORCH_COMPILE_FORCE_DISABLE_CACHES"},
        {"TORCHINDUCTOR_FX_GRAPH_CACHE", false}}},
      {"torch",
       "ATen kernel",
       "PYTORCH_KERNEL_CACHE_PATH",
       at.cache / "torch/kernels",
       {{"USE_PYTORCH_KERNEL_CACHE", false}}},
      {"cupy", "CuPy", cupy_cache.variable, at.home / cupy_cache.subfolder, {{"CUPY_CACHE_IN_MEMORY"}}},
      {"numba", "Numba", "NUMBA_CACHE_DIR", at.cache / "numba", {}},
      {"jax", "JAX", "JAX_COMPILATION_CACHE_DIR", "", {{"JAX_ENABLE_COMPILATION_CACHE", false}}},
  };
}

CompilerCache examine(const KnownCache& known, const Environment& environment) {
  const fs::path folder = folder_from(environment, {known.variable}, known.usual);
  CompilerCache cache{.owner = known.owner,
                      .variable = known.variable,
                      .place = examine_cache_place(folder),
                      .is_link = !link_target(folder).empty() || !link_target(folder.parent_path()).empty()};
  for (const auto& [variable, off_when_on] : known.switches) {
    if (!environment.text(variable).empty() && environment.is_on(variable) == off_when_on)
      cache.switched_off_by = variable;
  }
  return cache;
}

SnapshotFacts count_snapshots(const Environment& environment) {
  const Store store(environment);
  SnapshotFacts found{store.shelves_to_fill(false).front().folder()};
  for (const auto& name : store.names()) {
    ++found.count;
    found.mib += static_cast<double>(FileStamp::of(store.path_of(name).c_str()).size) / (1 << 20);
  }
  return found;
}

}  // namespace

void find_caches(Facts& facts) {
  const Environment& environment = facts.environment;
  facts.jit_cache = find_jit_cache(environment);
  facts.jit_cache_bytes = bytes_in(facts.jit_cache);
  facts.spare_place = find_spare_place(environment);
  for (const KnownCache& known : known_caches(environment, facts.user)) {
    const bool is_url = contains(environment.text(known.variable), "://");
    if (is_url || std::ranges::count(facts.packages, known.package, &Package::name) == 0) continue;
    facts.compiler_caches.push_back(examine(known, environment));
  }
  facts.snapshots = count_snapshots(environment);
  facts.build_locks = find_build_locks(Folders(environment).extensions);
}

}  // namespace glowplug::doctor
