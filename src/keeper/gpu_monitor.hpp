#pragma once

#include "host/gpus.hpp"
#include "keeper/reaper.hpp"
#include "protocol/channel.hpp"

namespace glowplug {

// A child that keeps NVML open and answers questions, so that the keeper never waits on the driver.
class GpuMonitor {
 public:
  explicit GpuMonitor(Reaper& reaper);
  GpuMonitor(const GpuMonitor&) = delete;
  GpuMonitor& operator=(const GpuMonitor&) = delete;
  ~GpuMonitor() { reaper_.kill(channel_ ? pid_ : 0); }

  [[nodiscard]] int fd() const { return channel_.fd(); }
  // Answers to earlier questions are dropped from here on.
  void ask();
  std::optional<GpuSurvey> take_answer();

 private:
  Reaper& reaper_;
  Channel channel_;
  pid_t pid_ = 0;
  int question_ = 0;
};

}  // namespace glowplug
