#pragma once

#include <set>
#include <utility>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "trace/recording.hpp"

namespace glowplug::trace {

using ThreadId = std::pair<int, int>;  // the process, the thread

// The tracer's side of the log that the probes write. Observed programs can scribble on it, so nothing is trusted.
class SharedLog {
 public:
  SharedLog();
  SharedLog(const SharedLog&) = delete;
  SharedLog& operator=(const SharedLog&) = delete;
  ~SharedLog();

  void announce_in(Environment& environment) const;

  void start_clock() { origin_ns_ = probe::monotonic_ns(); }
  [[nodiscard]] double clock() const { return seconds_at(probe::monotonic_ns()); }

  // The main thread of each process that has not ended, and every thread that is in a step.
  std::set<ThreadId> active_threads(const std::map<int, double>& process_ends);
  // As of the last call above: the open steps and the marks of living processes.
  [[nodiscard]] std::vector<Entry> current_entries(double now_s) const;
  [[nodiscard]] std::vector<Entry> all_entries(double end_s) const;
  [[nodiscard]] bool is_full() const;
  // Null if the thread has made none.
  [[nodiscard]] const probe::ThreadNotes* notes_of(int thread) const;
  // Lines are shown relative to it.
  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  [[nodiscard]] double seconds_at(std::uint64_t ns) const;
  [[nodiscard]] std::size_t records_used() const;
  [[nodiscard]] std::string text(probe::TextId id) const;
  void add_entry(const probe::Record& record, double end_s, std::vector<Entry>& entries) const;

  Fd file_;
  probe::Log* log_ = nullptr;
  std::string folder_;
  std::uint64_t origin_ns_ = 0;
  std::size_t scanned_ = 0;
  std::vector<const probe::Record*> watched_;
};

}  // namespace glowplug::trace
