#pragma once

#include <optional>

#include "trace/python_stacks.hpp"
#include "trace/shared_log.hpp"

namespace glowplug::trace {

// Notes where threads are while they are awake.
class WorkSampler {
 public:
  // Other threads are weighed over this long, since the account of one that runs moves only at the scheduler's ticks.
  static constexpr double window_s = 0.025;

  explicit WorkSampler(const SharedLog& log) : log_(log), stacks_(log.folder()) {}

  // The last look at it was at `since_s`.
  void saw_running(ThreadId thread, double since_s, double now_s);
  // It worked on for a part of the time since the last look.
  void saw_asleep(ThreadId thread, double since_s, double now_s);
  // For a process whose main thread waits for other threads: whether they work, even if they run no Python.
  void weigh_other_threads(int pid, double now_s);

  PlaceRef place_of(ThreadId thread, ProcessMemory& memory);

  [[nodiscard]] const std::vector<Work>& work() const { return work_; }
  // That which was going on at `time_s` or later.
  [[nodiscard]] std::vector<Work> work_since(double time_s) const;

 private:
  struct History {
    std::optional<std::size_t> last_work;
    double sampled_s = 0;
    std::uint64_t entries_listed = 0;
    double used_s = 0;  // for other threads together: the processor's time, as of sampled_s
  };

  void add(History& history, Work work);

  const SharedLog& log_;
  PythonStacks stacks_;
  std::map<ThreadId, History> histories_;
  std::vector<Work> work_;
};

}  // namespace glowplug::trace
