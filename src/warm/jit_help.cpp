#include "warm/jit_help.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/hash.hpp"
#include "host/state_folders.hpp"
#include "warm/kernels.hpp"

namespace glowplug::warm {
namespace {

struct Forecast {
  double alone_s = 0;   // if the program goes on to compile all the rest
  double helped_s = 0;  // if it waits for us
};

Forecast forecast(const std::vector<Job>& jobs, const JitStall& stall, int processes) {
  // Stubs, which often come first, say little of the pace. CUDA 10.2's libraries go at a third of this.
  constexpr double most_bytes_a_second = 1e6;
  constexpr double starting_s = 1;
  double total_bytes = 0;
  for (const Job& job : jobs) total_bytes += static_cast<double>(job.ptx_bytes);
  const double all_s = std::max(total_bytes / most_bytes_a_second,
                                stall.seconds / std::max(stall.images, 1) * static_cast<double>(jobs.size()));
  const double longest_share = static_cast<double>(jobs.front().ptx_bytes) / std::max(total_bytes, 1.0);
  return {all_s - stall.seconds, starting_s + all_s * std::max(longest_share, 1.0 / processes)};
}

bool loads_every_image(const GpuCode& code, const Environment& environment) {
  constexpr Version first_with_lazy_loading{11, 7};
  return (code.toolkit && code.toolkit < first_with_lazy_loading) || environment.text("CUDA_MODULE_LOADING") == "EAGER";
}

// The ranks of a job meet the same library at the same time. One that has been stopped must not hold up the others.
Fd take_turn(const std::string& library, Seconds patience, const Environment& environment) {
  const fs::path path = private_subfolder(cache_folder(environment), warmed_subfolder) / ("lock-" + digest(library));
  Fd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  const Instant deadline = now() + patience;
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && now() < deadline) ::usleep(20'000);
  return lock;
}

}  // namespace

Help help_with_jit(const JitStall& stall, const Options& options) {
  const KernelCache cache = choose_kernel_cache(options.environment);
  if (!find_jit_cache(options.environment).is_usable() || !cache.why_moved.empty()) return Help::useless;
  note_size(cache, options.environment);

  Device device{stall.ordinal, stall.capability};
  const GpuCode code = registered_code(stall.library);
  KernelResult result;
  std::vector<Job> jobs = jobs_for(device, stall.cuda_version, {stall.library}, {&code, 1}, result.problems);
  if (jobs.size() < 2 || options.jobs < 2) return Help::useless;
  const Forecast ahead = forecast(jobs, stall, options.jobs);
  if (ahead.helped_s >= ahead.alone_s) return Help::not_yet;
  // With lazy loading the program may need no further image. So it waits no longer than it has compiled already.
  if (!loads_every_image(code, options.environment) && ahead.helped_s > stall.seconds) return Help::not_yet;

  const Fd turn = take_turn(stall.library, Seconds(10 + ahead.alone_s), options.environment);
  const VisibleGpus gpus = visible_gpus(time_cuda_start(options.environment, longest_driver_start));
  device.needs_context = gpus.devices.empty() || gpus.devices.front().needs_context;
  compile_for(device, jobs, cache, options, result);
  note_size(cache, options.environment);
  return Help::given;
}

}  // namespace glowplug::warm
