#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

using Kind = JitCacheFault::Kind;

bool needs_jit(const Facts& facts) {
  const auto is_compiled = [&](const CodeFile& code) {
    return std::ranges::count(code.fits, CodeFile::Fit::jit) > 0 || !forces_jit(facts.environment).empty();
  };
  return (facts.run && facts.run->jit_seconds >= 0.1) || std::ranges::any_of(facts.libraries.code, is_compiled);
}

Finding fault(const Facts& facts, const std::string& evidence, const std::string& fix) {
  if (needs_jit(facts)) return {.evidence = evidence, .fix = fix};
  return {.severity = Severity::note, .evidence = evidence + " Nothing that was examined needs it.", .fix = fix};
}

Answer if_it_is(Kind kind, const Facts& facts, const std::string& evidence) {
  for (const JitCacheFault& each : jit_cache_faults(facts)) {
    if (each.kind == kind) return fault(facts, evidence, each.cure);
  }
  return {};
}

std::string where(const Facts& facts) {
  return "The driver's cache of compiled PTX, " + facts.jit_cache.place.folder.native() + ",";
}

Answer disabled(const Facts& facts) {
  return if_it_is(Kind::disabled, facts, "CUDA_CACHE_DISABLE is set, so the driver keeps no PTX that it has compiled.");
}

Answer small(const Facts& facts) {
  const std::uint64_t ptx_bytes = ptx_bytes_to_compile(facts);
  const std::string load = ptx_bytes > 0 ? fmt::format(" There is {} of PTX to compile.", size_text(ptx_bytes)) : "";
  return if_it_is(
      Kind::small, facts,
      fmt::format("{} may hold {} and holds {}.{} What does not fit is compiled at every start.", where(facts),
                  size_text(facts.jit_cache.limit_bytes), size_text(facts.jit_cache_bytes), load));
}

Answer unwritable(const Facts& facts) {
  return if_it_is(Kind::unwritable, facts,
                  facts.jit_cache.place.folder.empty()
                      ? "HOME is not set, so the driver has no place for the PTX that it compiles."
                      : where(facts) + " cannot be written.");
}

Answer remote(const Facts& facts) {
  return if_it_is(Kind::remote, facts,
                  fmt::format("{} is on {}, where it is slow to lock and read.", where(facts),
                              facts.jit_cache.place.remote.value_or("")));
}

Answer ephemeral(const Facts& facts) {
  if (!facts.jit_cache.place.is_ephemeral || !facts.jit_cache.place.is_writable) return {};
  return fault(facts, where(facts) + " is lost with this container.",
               facts.spare_place.is_good()
                   ? move_cache(facts.spare_place, "CUDA_CACHE_PATH", "ComputeCache")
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
