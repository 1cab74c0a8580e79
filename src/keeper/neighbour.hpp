#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "host/gpus.hpp"
#include "host/settings.hpp"

// When an idle spare may use a GPU that others might need. Nothing here makes a system call. Under spares = "auto",
// what is not known counts against the spare.
namespace glowplug {

struct Neighbourhood {
  Wish spares = Wish::automatic;
  bool is_another_user_logged_in = false;
};

// Asked before cuInit. `mps_control` is what mps_control_file() found.
std::optional<Reason> why_no_driver(const std::string& mps_control);

// The GPU or MIG instance that CUDA knows by `uuid`, or null; and what to say then.
const Gpu* find_gpu(const GpuSurvey& survey, std::string_view uuid);
Reason why_not_found(const GpuSurvey& survey);

std::optional<Reason> why_no_context(const Gpu& gpu, const Neighbourhood& around);

// A spare's stay on one GPU. In a container NVML lists the spare under another number or not at all, so the spare is
// told from others by what changed while it was prepared.
class Tenancy {
 public:
  // The GPU as it was before the spare made its context, and once the spare was finished.
  Tenancy(const Gpu& before, const Gpu& after, int spare_pid);

  [[nodiscard]] double held_mib() const { return held_mib_; }
  // To be asked with each new survey. Of the reasons, only gpu_small will hold for the next spare too.
  std::optional<Reason> why_leave(const Gpu& gpu, Wish spares);

 private:
  std::multiset<int> known_strangers_;
  std::multiset<int> last_newcomers_;
  double known_unexplained_mib_;
  double held_mib_ = 0;
  bool had_more_unexplained_ = false;
};

}  // namespace glowplug
