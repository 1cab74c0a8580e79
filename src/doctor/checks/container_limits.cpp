#include <algorithm>

#include "doctor/check.hpp"

namespace glowplug::doctor {
namespace {

Answer open_file_limit(const Facts& facts) {
  // 2^20 is common and harmless.
  constexpr std::uint64_t harmful = 1U << 24U;
  if (facts.limits.open_files < harmful) return {};
  return Finding{.evidence = fmt::format("The soft limit on open files is {}. Code that sizes a table by it, or closes "
                                         "every descriptor up to it, takes seconds.",
                                         facts.limits.open_files),
                 .fix = "ulimit -Sn 65536\n"};
}

Answer thread_oversubscription(const Facts& facts) {
  const Limits& limits = facts.limits;
  if (!limits.cpu_quota) return {};
  const auto allowed = std::max<std::int64_t>(1, static_cast<std::int64_t>(*limits.cpu_quota));
  const auto asked = parse_integer(split(facts.environment.text("OMP_NUM_THREADS"), ',').front());
  const std::int64_t threads = asked.value_or(limits.cores);
  if (threads < 2 * allowed) return {};
  return Finding{
      .evidence = fmt::format("The CPU quota is {:g} cores, but thread pools start {} threads, {}. They use "
                              "the quota up and are then all paused.",
                              *limits.cpu_quota, threads, asked ? "by OMP_NUM_THREADS" : "one for each core"),
      .fix = fmt::format("export OMP_NUM_THREADS={0} MKL_NUM_THREADS={0} OPENBLAS_NUM_THREADS={0}\n", allowed)};
}

}  // namespace

Checks container_limits_checks() {
  return {{"open-file-limit", 4, open_file_limit}, {"thread-oversubscription", 3, thread_oversubscription}};
}

}  // namespace glowplug::doctor
