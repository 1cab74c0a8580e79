#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "host/gpus.hpp"
#include "host/settings.hpp"

// When an idle spare may use a GPU that others might need. Nothing here makes a system call. Under spares = "auto",
// what is not known counts against the spare.
namespace glowplug {

struct Refusal {
  enum class Id : std::uint8_t {
    mps,
    gpu_exclusive,
    gpu_memory_short,
    batch_job,
    gpu_unknown,
    gpu_shared,
    user_logged_in,
    gpu_small,
  };
  Id id = Id::gpu_unknown;
  std::string evidence;
};

// The evidence, and how to allow a spare if a setting can.
std::string explain(const Refusal& refusal);

// Whether a refused spare may stay with the driver started. That takes next to no memory, but it keeps the GPU from
// being reset or divided, and makes a client of MPS.
bool may_keep_driver(const Refusal& refusal);

struct Neighbourhood {
  Spares spares = Spares::automatic;
  std::string batch_variable;  // of a batch job or CI
  bool is_another_user_logged_in = false;
};

// Asked before cuInit. `mps_control` is what mps_control_file() found.
std::optional<Refusal> why_no_driver(const std::string& mps_control);

// The GPU or MIG instance that CUDA knows by `uuid`, or null; and what to say then.
const Gpu* find_gpu(const GpuSurvey& survey, std::string_view uuid);
Refusal why_not_found(const GpuSurvey& survey);

std::optional<Refusal> why_no_context(const Gpu& gpu, const Neighbourhood& around);

// A spare's stay on one GPU. In a container NVML lists the spare under another number or not at all, so the spare is
// told from others by what changed while it was prepared.
class Tenancy {
 public:
  // The GPU as it was before the spare made its context, and once the spare was finished.
  Tenancy(const Gpu& before, const Gpu& after, int spare_pid);

  [[nodiscard]] double held_mib() const { return held_mib_; }
  // To be asked with each new survey. Of the reasons, only gpu_small will hold for the next spare too.
  std::optional<Refusal> why_leave(const Gpu& gpu, Spares spares);

 private:
  std::multiset<int> known_strangers_;
  double known_unexplained_mib_;
  double held_mib_ = 0;
  bool had_more_unexplained_ = false;
};

}  // namespace glowplug
