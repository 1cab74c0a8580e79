#pragma once

#include <optional>

#include "trace/shared_log.hpp"
#include "trace/sleep_reason.hpp"

namespace glowplug::trace {

// Learns from /proc, from outside and without stopping anything, when threads sleep and on what.
//
// Looks give the reasons and the rough times. The lengths come from the scheduler's own account, which is exact, so
// that many sleeps shorter than the time between two looks still add up to the right total.
class Sampler {
 public:
  explicit Sampler(const SharedLog& log) : log_(log) {}

  void look_at(const std::set<ThreadId>& threads);

  [[nodiscard]] const std::vector<Sleep>& sleeps() const { return sleeps_; }
  // Those that were going on at the last look.
  [[nodiscard]] std::vector<Sleep> current_sleeps() const;
  [[nodiscard]] const std::map<int, double>& process_ends() const { return process_ends_; }
  // False where the kernel tells neither the system call nor its own function.
  [[nodiscard]] bool can_tell_reasons() const { return has_seen_reason_ || sleeps_.empty(); }

 private:
  struct History {
    std::optional<std::size_t> last_sleep;
    double total_asleep_s = 0;  // as of the end of that sleep, plus some constant
    std::string account;        // the file `schedstat` then
    std::size_t last_round_asleep = 0;
  };

  void look_at(ThreadId thread, double gap_s);
  char state_of(ThreadId thread, const std::string& folder);
  Cause cause_for(ThreadId thread, const std::string& folder, char state);

  const SharedLog& log_;
  std::size_t round_ = 1;
  double last_round_s_ = 0;
  bool has_seen_reason_ = false;
  std::map<ThreadId, History> histories_;
  std::map<int, Fd> stat_files_;
  std::vector<Sleep> sleeps_;
  std::map<int, double> process_ends_;
};

}  // namespace glowplug::trace
