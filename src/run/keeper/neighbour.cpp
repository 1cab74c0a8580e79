#include "run/keeper/neighbour.hpp"

#include <unistd.h>

#include "base/process.hpp"

namespace glowplug {
namespace {

// A context alone, on the GPUs that take least.
constexpr double smallest_spare_mib = 300;
constexpr const char* how_to_allow = "; set GLOWPLUG_SPARES=always to allow a spare all the same";

bool is_short_of_memory(const Gpu& gpu, double wanted_mib) {
  return gpu.free_mib - wanted_mib < gpu.total_mib / 5;
}

}  // namespace

std::set<int> strangers_on(const Gpu& gpu) {
  std::set<int> strangers;
  for (const GpuProcess& process : gpu.processes) {
    if (process_owner(process.pid) != ::geteuid()) strangers.insert(process.pid);
  }
  return strangers;
}

bool takes_too_much(const Gpu& gpu, Spares spares, double held_mib) {
  return spares != Spares::always && held_mib >= gpu.total_mib / 10;
}

std::string why_no_context(const Gpu& gpu, const Neighbourhood& around) {
  if (gpu.exclusive) return "the GPU is in exclusive mode, so a spare would lock others out";
  if (is_short_of_memory(gpu, smallest_spare_mib)) return "free GPU memory is short";
  if (around.spares == Spares::always) return "";
  if (!around.batch_variable.empty())
    return "this is a batch job or CI (" + around.batch_variable + " is set)" + how_to_allow;
  if (!around.strangers.empty()) return std::string("another user has a process on the GPU") + how_to_allow;
  if (around.is_another_user_logged_in) return std::string("another user is logged in") + how_to_allow;
  if (takes_too_much(gpu, around.spares, smallest_spare_mib))
    return std::string("a spare would take a tenth of the GPU") + how_to_allow;
  return "";
}

std::string why_leave(const Gpu& gpu, const Neighbourhood& around, const std::set<int>& known, double held_mib) {
  if (gpu.exclusive) return "the spare left when the GPU was put in exclusive mode";
  if (!std::ranges::includes(known, around.strangers))
    return "the spare left when another user's process appeared on the GPU";
  if (is_short_of_memory(gpu, 0)) return "the spare left when free GPU memory ran short";
  if (takes_too_much(gpu, around.spares, held_mib))
    return std::string("a spare would take a tenth of the GPU") + how_to_allow;
  return "";
}

}  // namespace glowplug
