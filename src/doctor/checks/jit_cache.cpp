#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

bool is_compiled(const Facts& facts, const CodeFile& code) {
  return std::ranges::count(code.fits, CodeFile::Fit::jit) > 0 ||
         is_driver_switch_on(facts.environment, "CUDA_FORCE_PTX_JIT");
}

bool needs_jit(const Facts& facts) {
  return (facts.run && facts.run->jit_seconds >= 0.1) ||
         std::ranges::any_of(facts.libraries.code, [&](const CodeFile& code) { return is_compiled(facts, code); });
}

Finding fault(const Facts& facts, const std::string& evidence, const std::string& fix) {
  if (needs_jit(facts)) return {.evidence = evidence, .fix = fix};
  return {.severity = Severity::note, .evidence = evidence + " Nothing that was examined needs it.", .fix = fix};
}

std::string where(const Facts& facts) {
  return "The driver's cache of compiled PTX, " + facts.jit_cache.place.folder.native() + ",";
}

std::string move(const Facts& facts) {
  return move_cache(facts, "CUDA_CACHE_PATH", "ComputeCache");
}

Answer disabled(const Facts& facts) {
  if (!facts.jit_cache.is_disabled) return {};
  return fault(facts, "CUDA_CACHE_DISABLE is set, so the driver keeps no PTX that it has compiled.",
               "unset CUDA_CACHE_DISABLE\n");
}

Answer small(const Facts& facts) {
  const std::uint64_t limit = facts.jit_cache.limit_bytes;
  if (limit == JitCache::largest_limit) return {};
  std::uint64_t ptx_bytes = 0;
  for (const CodeFile& code : facts.libraries.code) ptx_bytes += is_compiled(facts, code) ? code.ptx_bytes : 0;
  constexpr std::uint64_t too_small_for_one_library = 32U << 20U;
  const bool is_full = facts.jit_cache_bytes >= limit / 10 * 9;
  if (!is_full && limit >= std::max(ptx_bytes, too_small_for_one_library)) return {};
  const std::string load = ptx_bytes > 0 ? fmt::format(" There is {} of PTX to compile.", size_text(ptx_bytes)) : "";
  return fault(facts,
               fmt::format("{} may hold {} and holds {}.{} What does not fit is compiled at every start.", where(facts),
                           size_text(limit), size_text(facts.jit_cache_bytes), load),
               fmt::format("export CUDA_CACHE_MAXSIZE={}\n", JitCache::largest_limit));
}

Answer unwritable(const Facts& facts) {
  const CachePlace& place = facts.jit_cache.place;
  if (place.is_writable) return {};
  return fault(facts,
               place.folder.empty() ? "HOME is not set, so the driver has no place for the PTX that it compiles."
                                    : where(facts) + " cannot be written.",
               move(facts));
}

Answer remote(const Facts& facts) {
  const CachePlace& place = facts.jit_cache.place;
  if (!place.remote) return {};
  return fault(facts, fmt::format("{} is on {}, where it is slow to lock and read.", where(facts), *place.remote),
               move(facts));
}

Answer ephemeral(const Facts& facts) {
  if (!facts.jit_cache.place.is_ephemeral || !facts.jit_cache.place.is_writable) return {};
  return fault(facts, where(facts) + " is lost with this container.",
               facts.spare_place.is_good()
                   ? move(facts)
                   : advice("Start the container with: -v cuda-cache:/cuda-cache -e CUDA_CACHE_PATH=/cuda-cache"));
}

}  // namespace

Checks jit_cache_checks() {
  return {{"jit-cache-disabled", 9, disabled},
          {"jit-cache-small", 9, small},
          {"jit-cache-unwritable", 9, unwritable},
          {"jit-cache-remote", 9, remote},
          {"jit-cache-ephemeral", 9, ephemeral}};
}

}  // namespace glowplug::doctor
