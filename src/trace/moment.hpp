#pragma once

#include "trace/processes.hpp"

namespace glowplug::trace {

struct ThreadState {
  int pid = 0;
  std::vector<const Activity*> open;
  const Sleep* sleep = nullptr;
  const Sleep* last_of_wait = nullptr;  // of the sleeps on the same thing that follow at once
  const Work* work = nullptr;
  PlaceRef last_place;  // of its last sleep or work

  [[nodiscard]] const Activity* innermost() const { return open.empty() ? nullptr : open.back(); }
  [[nodiscard]] bool is_idle() const { return sleep != nullptr && sleep->reason == Reason::other; }
  [[nodiscard]] PlaceRef place() const { return sleep != nullptr ? sleep->place : (work ? work->place : nullptr); }
  [[nodiscard]] Kind kind() const;
};

// Something begins or ends: an activity, a sleep, some work, or else the process.
struct Change {
  double time_s;
  bool begins;
  int pid;
  int thread;
  const Activity* activity = nullptr;
  const Sleep* sleep = nullptr;
  const Work* work = nullptr;
  const Sleep* last_of_wait = nullptr;
};

// In order of time.
std::vector<Change> changes_in(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                               const std::vector<Activity>& activities);

// What every thread is doing at one instant.
class Moment {
 public:
  struct Choice {
    const ThreadState* thread;
    const ThreadState* waiter = nullptr;  // the nearest main thread of a Python that sleeps meanwhile
  };

  Moment(const Recording& recording, const std::map<int, Lifetime>& lifetimes);

  void apply(const Change& change);

  // The thread for which the command is waiting. That is the first process's main thread for as long as it is awake,
  // or asleep on the disk or the driver. When a main thread sleeps on anything else, the other threads of its process
  // and its child processes come into question too. So work in the background is never charged while the program makes
  // progress.
  [[nodiscard]] Choice waited_for() const;

 private:
  using Sleepers = std::vector<const ThreadState*>;

  [[nodiscard]] bool find_sleepers_above(int pid, Sleepers& sleepers) const;
  [[nodiscard]] bool is_python(int pid) const;
  [[nodiscard]] bool explains(const ThreadState& thread, const Sleepers& sleepers) const;
  [[nodiscard]] std::pair<int, int> weight_of(const ThreadState& thread) const;

  int root_;
  double end_s_;
  const std::map<int, Lifetime>& lifetimes_;
  std::map<int, std::map<int, ThreadState>> processes_;
};

}  // namespace glowplug::trace
