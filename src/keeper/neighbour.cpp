#include "keeper/neighbour.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace glowplug {
namespace {

Reason refusal_for(ReasonId id, std::string evidence) {
  return {.id = id, .detail = std::move(evidence)};
}

// A context alone, on the GPUs that take least; and one with every library loaded eagerly.
constexpr double smallest_spare_mib = 300;
constexpr double largest_spare_mib = 3072;

std::multiset<int> strangers_on(const Gpu& gpu) {
  std::multiset<int> strangers;
  for (const GpuProcess& process : gpu.processes) {
    if (process.is_stranger) strangers.insert(process.pid);
  }
  return strangers;
}

// NVML leaves out the processes of other PID namespaces, but not their memory. Under WSL2 such memory is Windows':
// the GPU serves one person's desktop, and Windows moves an idle process's memory out when another needs the room.
double unexplained_mib(const Gpu& gpu) {
  if (gpu.is_under_windows) return 0;
  double mib = gpu.allocated_mib;
  for (const GpuProcess& process : gpu.processes) mib -= process.memory_mib;
  return std::max(0.0, mib);
}

// The driver's bookkeeping, which grows with the GPU and with each process, and stays under the size of a context.
double margin_mib(const Gpu& gpu) {
  return std::clamp(gpu.total_mib / 256, 64.0, smallest_spare_mib) + 16 * static_cast<double>(gpu.processes.size());
}

std::optional<Reason> why_no_room(const Gpu& gpu, double wanted_mib) {
  if (gpu.exclusive)
    return refusal_for(ReasonId::gpu_exclusive, "the GPU is in exclusive mode, so a spare would lock others out");
  if (gpu.total_mib > 0 && gpu.free_mib - wanted_mib < gpu.total_mib / 5) {
    return refusal_for(ReasonId::gpu_memory_short, fmt::format("GPU memory ran short ({:.0f} of {:.0f} MiB are free)",
                                                               gpu.free_mib, gpu.total_mib));
  }
  return std::nullopt;
}

Reason unknown(const std::string& cause) {
  return refusal_for(ReasonId::gpu_unknown, "there is no telling who else uses the GPU: " + cause);
}

Reason hidden_neighbour(double mib) {
  return refusal_for(ReasonId::gpu_shared,
                     fmt::format("a process that cannot be seen from here holds {:.0f} MiB of the GPU", mib));
}

std::optional<Reason> why_too_large(const Gpu& gpu, double held_mib) {
  if (held_mib < gpu.total_mib / 10) return std::nullopt;
  return refusal_for(ReasonId::gpu_small, "a spare would take a tenth of the GPU");
}

// CUDA gives the digits alone, to which NVML adds "GPU-" or "MIG-".
std::string_view digits_of(std::string_view uuid) {
  return uuid.substr(uuid.find('-') + 1);
}

}  // namespace

std::optional<Reason> why_no_driver(const std::string& mps_control) {
  if (mps_control.empty()) return std::nullopt;
  return refusal_for(
      ReasonId::mps,
      fmt::format("CUDA goes through MPS ({}), where an idle client keeps other users waiting", mps_control));
}

const Gpu* find_gpu(const GpuSurvey& survey, std::string_view uuid) {
  if (uuid.empty()) return nullptr;
  for (const auto* list : {&survey.mig_instances, &survey.gpus}) {
    const auto found = std::ranges::find(*list, digits_of(uuid), [](const Gpu& gpu) { return digits_of(gpu.uuid); });
    if (found != list->end()) return &*found;
  }
  // An instance that NVML does not list can only be part of the one GPU, whose figures cover all its instances.
  const bool is_the_only_one = survey.gpus.size() == 1 && survey.lost_gpus == 0 && survey.mig_instances.empty();
  return is_the_only_one ? &survey.gpus.front() : nullptr;
}

Reason why_not_found(const GpuSurvey& survey) {
  return unknown(survey.failure.empty() ? "NVML does not list it" : survey.failure);
}

std::optional<Reason> why_no_context(const Gpu& gpu, const Neighbourhood& around) {
  if (auto refusal = why_no_room(gpu, smallest_spare_mib)) return refusal;
  if (around.spares == Wish::always) return std::nullopt;
  if (!gpu.unanswered.empty()) return unknown(gpu.unanswered);
  if (!strangers_on(gpu).empty()) return refusal_for(ReasonId::gpu_shared, "another user has a process on the GPU");
  if (unexplained_mib(gpu) > margin_mib(gpu)) return hidden_neighbour(unexplained_mib(gpu));
  if (around.is_another_user_logged_in) return refusal_for(ReasonId::user_logged_in, "another user is logged in");
  return why_too_large(gpu, smallest_spare_mib);
}

Tenancy::Tenancy(const Gpu& before, const Gpu& after, int spare_pid)
    : known_strangers_(strangers_on(before)), known_unexplained_mib_(unexplained_mib(before)) {
  auto own = std::ranges::find(after.processes, spare_pid, &GpuProcess::pid);
  if (own == after.processes.end()) {
    own = std::ranges::find_if(after.processes, [&](const GpuProcess& process) {
      return process.is_stranger && !known_strangers_.contains(process.pid);
    });
  }
  if (own != after.processes.end()) {
    if (own->is_stranger) known_strangers_.insert(own->pid);
    held_mib_ = own->memory_mib;
  }
  if (held_mib_ > 0) return;
  // Growth beyond what a spare can take is somebody else's, and stays unexplained.
  const double growth_mib = std::clamp(unexplained_mib(after) - known_unexplained_mib_, 0.0, largest_spare_mib);
  known_unexplained_mib_ += growth_mib;
  held_mib_ = growth_mib > margin_mib(after) ? growth_mib
                                             : std::clamp(before.free_mib - after.free_mib, 0.0, largest_spare_mib);
}

std::optional<Reason> Tenancy::why_leave(const Gpu& gpu, Wish spares) {
  if (auto refusal = why_no_room(gpu, 0)) return refusal;
  // Each sign must show twice. A process of our own has memory for a moment before and after it is listed, and is
  // listed for a moment after /proc has ceased to say whose it is.
  std::multiset<int> newcomers;
  std::ranges::set_difference(strangers_on(gpu), known_strangers_, std::inserter(newcomers, newcomers.end()));
  const std::multiset<int> before = std::exchange(last_newcomers_, newcomers);
  if (std::ranges::any_of(newcomers, [&](int pid) { return before.contains(pid); }))
    return refusal_for(ReasonId::gpu_shared, "the spare left when another user's process appeared on the GPU");
  if (spares != Wish::always && !gpu.unanswered.empty()) return unknown(gpu.unanswered);
  const double more_mib = unexplained_mib(gpu) - known_unexplained_mib_;
  const bool has_more = more_mib > margin_mib(gpu);
  if (std::exchange(had_more_unexplained_, has_more) && has_more) return hidden_neighbour(more_mib);
  return spares == Wish::always || has_more ? std::nullopt : why_too_large(gpu, held_mib_);
}

}  // namespace glowplug
