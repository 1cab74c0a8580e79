#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/fd.hpp"

namespace glowplug {

// A driver without persistence has been seen to take over a minute to wake.
constexpr Seconds longest_driver_start(180);

// What became of one call of cuInit.
struct CudaStart {
  enum class Outcome { started, no_library, failed, timed_out, crashed };
  Outcome outcome = Outcome::no_library;
  int error = 0;  // the driver's code, if it failed
  double seconds = 0;
  int visible_gpus = 0;
  int cuda_version = 0;                // 13000 for 13.0
  std::array<int, 64> capabilities{};  // of the visible GPUs, such as 90

  [[nodiscard]] bool started() const { return outcome == Outcome::started; }
  // "cuInit failed with error 802 (system not ready)", and the like.
  [[nodiscard]] std::string description() const;
};

// Calls cuInit in a fresh process, which then ends. Of the environment, only the driver's variables take effect.
CudaStart time_cuda_start(const Environment& environment, Seconds limit);

// A process that has called cuInit, has no context, and stays for as long as this object does.
class DriverHolder {
 public:
  DriverHolder(const Environment& environment, Seconds limit);
  DriverHolder(const DriverHolder&) = delete;
  DriverHolder& operator=(const DriverHolder&) = delete;
  // Waits, within the limit, until the driver has been closed.
  ~DriverHolder();

  [[nodiscard]] const CudaStart& start() const { return start_; }
  // Spares the destructor's caller the wait.
  void close_in_background() { limit_ = Seconds(0); }
  // Becomes readable if the process ends.
  [[nodiscard]] int descriptor() const { return channel_.get(); }

 private:
  Seconds limit_;
  Fd channel_;
  pid_t child_ = 0;
  CudaStart start_;
};

}  // namespace glowplug
