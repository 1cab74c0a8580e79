#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

// The releases are those of CACHED_VERSIONS in the agent's frameworks/jax.py.
bool run_keeps_jax_cache(const Facts& facts) {
  const auto jax = std::ranges::find(facts.packages, "jax", &Package::name);
  if (jax == facts.packages.end()) return false;
  const std::vector<int> release = release_of(jax->imported.version);
  return release >= std::vector{0, 10} && release < std::vector{0, 13};
}

std::optional<Finding> fault_of(const Facts& facts, const CompilerCache& cache) {
  const CachePlace& place = cache.place;
  const std::string where = fmt::format("The {} cache, {},", cache.owner, place.folder.native());
  const std::string move = move_cache(facts.spare_place, cache.variable, lowercase(words(cache.owner).front()));
  if (!cache.switched_off_by.empty()) {
    return Finding{.evidence = fmt::format("{} switches the {} cache off.", cache.switched_off_by, cache.owner),
                   .fix = fmt::format("unset {}\n", cache.switched_off_by)};
  }
  if (place.folder.empty()) {
    const bool run_helps = cache.owner == "JAX" && run_keeps_jax_cache(facts);
    const std::string or_run = advice("Or start it with `glowplug run`, which keeps what JAX compiles for a GPU.");
    return Finding{
        .severity = Severity::note,
        .evidence = fmt::format("{} keeps nothing that it compiles unless it is given a folder.", cache.owner),
        .fix = run_helps ? move + or_run : move};
  }
  if (!place.is_writable) return Finding{.evidence = where + " cannot be written.", .fix = move};
  if (place.remote) {
    return Finding{.severity = place.has_entries ? Severity::warning : Severity::note,
                   .evidence = fmt::format("{} is on {}.", where, *place.remote),
                   .fix = move};
  }
  if (place.is_ephemeral) {
    return Finding{
        .severity = Severity::note,
        .evidence = where + " is lost with this container.",
        .fix = facts.spare_place.is_good() ? move : advice("Set " + cache.variable + " to a folder on a volume.")};
  }
  if (cache.is_link && cache.owner == "Triton") {
    return Finding{.severity = Severity::note,
                   .evidence = where + " is reached through a symbolic link, which has broken it for others.",
                   .fix = move};
  }
  return std::nullopt;
}

// A run's seconds must not be put down to the cache of a compiler that it never called.
bool has_missed(const TracedRun& run, const CompilerCache& cache) {
  static const std::map<std::string, std::string> compilers{
      {"Inductor", "torch.compile"}, {"ATen kernel", "NVRTC"}, {"CuPy", "NVRTC"}, {"JAX", "XLA"}};
  const auto compiler = compilers.find(cache.owner);
  const bool is_loaded = cache.owner != "CuPy" || std::ranges::count(run.packages, "cupy") > 0;
  return is_loaded &&
         std::ranges::count(run.compilers, compiler != compilers.end() ? compiler->second : cache.owner) > 0;
}

Answer compile_cache(const Facts& facts) {
  if (!facts.python) return Skip{no_python};
  Findings faults;
  for (const CompilerCache& cache : facts.compiler_caches) {
    if (facts.run && !has_missed(*facts.run, cache)) continue;
    if (const auto fault = fault_of(facts, cache)) faults.push_back(*fault);
  }
  return merged(faults);
}

}  // namespace

Checks compile_cache_checks() {
  return {{"compile-cache", 13, compile_cache}};
}

}  // namespace glowplug::doctor
