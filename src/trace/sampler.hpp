#pragma once

#include <optional>

#include "trace/mapped_files.hpp"
#include "trace/shared_log.hpp"
#include "trace/wait_namer.hpp"
#include "trace/work_sampler.hpp"

namespace glowplug::trace {

// Learns from /proc, from outside and without stopping anything, when threads sleep and on what.
//
// Looks give the reasons and the rough times. The lengths come from the scheduler's own account, which is exact, so
// that many sleeps shorter than the time between two looks still add up to the right total.
class Sampler {
 public:
  Sampler(const SharedLog& log, int root) : log_(log), root_(root), workers_(log) {}

  void look_at(const std::set<ThreadId>& threads);

  // Adds all that was seen, or only what was going on at the last look. That is taken to last until the recording ends.
  void fill_in(Recording& recording, bool only_current);

  [[nodiscard]] const std::map<int, double>& process_ends() const { return process_ends_; }
  // False where the kernel tells neither the system call nor its own function.
  [[nodiscard]] bool can_tell_reasons() const { return has_seen_reason_ || sleeps_.empty(); }

 private:
  struct History {
    std::optional<std::size_t> last_sleep;
    double total_asleep_s = 0;  // as of the end of that sleep, plus some constant
    std::string account;        // the file `schedstat` then
    bool is_asleep = false;     // at the last look
    bool has_details = false;   // that sleep has its wait and its place
    double idle_since_s = 0;
    // A sleep that followed a miss, which was a pause in polling if another follows the same miss.
    std::size_t suspected_pause = 0;
    WaitNamer::Naming suspicion;
    std::array<std::uint32_t, 2> repeats{};  // of its refusal and its miss, at the last look
    std::vector<std::size_t> unnamed_faults;
  };

  // A process's other threads.
  struct Crowd {
    bool is_watched = false;
    double idle_since_s = 0;  // of the main thread
    double looked_s = 0;
    double next_look_s = 0;
  };

  // The last look at it was at `since_s`.
  void look_at(ThreadId thread, double since_s);
  void saw_running(ThreadId thread, double since_s);
  void saw_asleep(ThreadId thread, const std::string& folder, char state, double since_s);
  void look_at_other_threads(int pid, const std::set<ThreadId>& seen);
  bool is_in_question(ThreadId thread);
  char state_of(ThreadId thread, const std::string& folder);
  Sleep examine(ThreadId thread, const std::string& folder, char state, std::optional<double> awake_s,
                WaitNamer::Naming& naming);
  void add_sleep(History& history, Sleep sleep, const WaitNamer::Naming& naming, double share_s);
  void record(History& history, Sleep sleep);
  [[nodiscard]] std::string system_call_of(ThreadId thread, const std::string& folder);
  void name_faults(ThreadId thread, History& history);
  [[nodiscard]] const Sleep* idle_sleep_of(int pid) const;

  const SharedLog& log_;
  int root_;
  double last_round_s_ = 0;
  double round_s_ = 0;
  bool has_seen_reason_ = false;
  std::map<ThreadId, History> histories_;
  std::map<int, Fd> stat_files_;
  std::map<int, Crowd> crowds_;
  std::map<int, int> parents_;
  std::vector<Sleep> sleeps_;
  std::map<int, double> process_ends_;
  WorkSampler workers_;
  WaitNamer namer_;
  MappedFiles mapped_files_;
};

}  // namespace glowplug::trace
