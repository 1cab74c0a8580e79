#include "trace/timeline.hpp"

#include <algorithm>

#include "trace/kinds.hpp"

namespace glowplug::trace {
namespace {

struct Thread {
  std::vector<const Activity*> open;
  const Sleep* sleep = nullptr;

  [[nodiscard]] const Activity* innermost() const { return open.empty() ? nullptr : open.back(); }
  [[nodiscard]] bool is_idle() const { return sleep != nullptr && sleep->reason == Reason::other; }
  [[nodiscard]] bool is_compiler_process() const {
    return !open.empty() && open.front()->kind == Kind::compiler && open.front()->detail.empty();
  }
  [[nodiscard]] Kind kind() const {
    const Kind doing = open.empty() ? Kind::program : open.back()->kind;
    if (sleep != nullptr && sleep->reason == Reason::disk) return Kind::disk;
    if (sleep != nullptr && sleep->reason == Reason::driver && !is_in_driver(doing) && doing != Kind::exit) {
      return Kind::driver;
    }
    return doing;
  }
};

// Something begins or ends: an activity, a sleep, or else the process.
struct Change {
  double time_s;
  bool begins;
  int pid;
  int thread;
  const Activity* activity = nullptr;
  const Sleep* sleep = nullptr;
};

std::vector<Change> changes_in(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                               const std::vector<Activity>& activities) {
  std::vector<Change> changes;
  const auto add = [&](Change change, double end_s) {
    if (end_s <= change.time_s) return;
    changes.push_back(change);
    change.time_s = end_s;
    change.begins = false;
    changes.push_back(change);
  };
  for (const auto& [pid, lifetime] : lifetimes) add({lifetime.start_s, true, pid, pid}, lifetime.end_s);
  for (const Activity& each : activities) add({each.start_s, true, each.pid, each.thread, &each}, each.end_s());
  for (const Sleep& each : recording.sleeps)
    add({each.start_s, true, each.pid, each.thread, nullptr, &each}, each.end_s);
  std::ranges::stable_sort(changes, {}, &Change::time_s);
  return changes;
}

// What every thread is doing at one instant.
class Moment {
 public:
  Moment(int root, const std::map<int, Lifetime>& lifetimes) : root_(root), lifetimes_(lifetimes) {
    processes_[root][root];
  }

  void apply(const Change& change) {
    if (change.activity == nullptr && change.sleep == nullptr) {
      if (change.begins) processes_[change.pid][change.pid];
      if (!change.begins && change.pid != root_) processes_.erase(change.pid);
      return;
    }
    const auto process = processes_.find(change.pid);
    if (process == processes_.end()) return;
    Thread& thread = process->second[change.thread];
    if (change.activity != nullptr && change.begins) thread.open.push_back(change.activity);
    if (change.activity != nullptr && !change.begins) std::erase(thread.open, change.activity);
    if (change.sleep != nullptr && change.begins) thread.sleep = change.sleep;
    if (change.sleep == thread.sleep && !change.begins) thread.sleep = nullptr;
    if (change.thread != change.pid && thread.open.empty() && thread.sleep == nullptr) {
      process->second.erase(change.thread);
    }
  }

  [[nodiscard]] const Thread& waited_for() const {
    const Thread* best = &processes_.at(root_).at(root_);
    if (!best->is_idle()) return *best;
    for (const auto& [pid, threads] : processes_) {
      if (!ancestors_are_idle(pid)) continue;
      for (const auto& [id, thread] : threads) {
        if (id != pid && !threads.at(pid).is_idle()) continue;
        if (facts_of(thread.kind()).rank > facts_of(best->kind()).rank) best = &thread;
      }
    }
    return *best;
  }

 private:
  [[nodiscard]] bool ancestors_are_idle(int pid) const {
    constexpr int deepest = 64;  // reused ids can make a loop
    for (int depth = 0; depth < deepest && lifetimes_.contains(pid); ++depth) {
      pid = lifetimes_.at(pid).parent;
      const auto process = processes_.find(pid);
      if (process == processes_.end()) continue;
      const Thread& main = process->second.at(pid);
      // A compiler answers for the programs that it runs.
      if (!main.is_idle() || main.is_compiler_process()) return false;
    }
    return true;
  }

  int root_;
  const std::map<int, Lifetime>& lifetimes_;
  std::map<int, std::map<int, Thread>> processes_;
};

std::string phase_name(const Thread& thread) {
  const Activity* activity = thread.innermost();
  if (activity != nullptr && activity->kind == thread.kind()) return activity->name;
  if (thread.kind() == Kind::driver) return thread.sleep->file;
  if (activity == nullptr) return thread.kind() == Kind::disk ? "the program" : "";
  return activity->name.empty() ? std::string(facts_of(activity->kind).label) : activity->name;
}

class Ledger {
 public:
  void book(const Thread& thread, double from_s, double to_s) {
    const double seconds = to_s - from_s;
    const auto [place, is_new] = indexes_.try_emplace({thread.kind(), phase_name(thread)}, timeline_.phases.size());
    const std::size_t index = place->second;
    if (is_new) timeline_.phases.push_back({.kind = thread.kind(), .name = place->first.second, .start_s = from_s});
    timeline_.phases[index].seconds += seconds;
    if (timeline_.stretches.empty() || timeline_.stretches.back().phase != index) {
      timeline_.stretches.push_back({.start_s = from_s, .phase = index});
    }
    timeline_.stretches.back().seconds = to_s - timeline_.stretches.back().start_s;

    const Activity* activity = thread.innermost();
    if (activity != nullptr && !activity->where.empty()) lines_[index][activity->where] += seconds;
    std::string_view file;
    if (activity != nullptr) file = activity->file;
    if (thread.kind() == Kind::disk) {
      if (!thread.sleep->file.empty()) file = thread.sleep->file;
      timeline_.disk_seconds_by_file[std::string(file)] += seconds;
    }
    if (!file.empty()) files_[index][file] += seconds;
    book_package(thread, seconds);
    if (thread.kind() == Kind::driver_init) book_driver_start(thread.sleep, seconds);
  }

  Timeline close() {
    const auto heaviest = [](const Weights& weights) {
      return std::ranges::max_element(weights, {}, &Weights::value_type::second)->first;
    };
    for (const auto& [index, lines] : lines_) timeline_.phases[index].where = heaviest(lines);
    for (const auto& [index, files] : files_) timeline_.phases[index].file = heaviest(files);
    return std::move(timeline_);
  }

 private:
  using Weights = std::map<std::string_view, double>;

  void book_package(const Thread& thread, double seconds) {
    for (std::size_t depth = thread.open.size(); depth-- > 0;) {
      const Activity& activity = *thread.open[depth];
      if (activity.kind == Kind::import) timeline_.seconds_by_package[activity.name] += seconds;
      if (activity.kind != Kind::bytecode && activity.kind != Kind::library) return;
    }
  }

  void book_driver_start(const Sleep* sleep, double seconds) {
    DriverStart& start = timeline_.driver_start;
    if (sleep == nullptr) {
      start.running_s += seconds;
    } else {
      (sleep->reason == Reason::driver ? start.sleep_by_device[sleep->file] : start.other_sleep_s) += seconds;
    }
  }

  Timeline timeline_;
  std::map<std::pair<Kind, std::string>, std::size_t> indexes_;
  std::map<std::size_t, Weights> lines_;
  std::map<std::size_t, Weights> files_;
};

}  // namespace

Timeline timeline_of(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                     const std::vector<Activity>& activities) {
  Moment moment(recording.root, lifetimes);
  Ledger ledger;
  double booked_s = 0;
  const auto book_until = [&](double time_s) {
    time_s = std::min(time_s, recording.end_s);
    if (time_s <= booked_s) return;
    ledger.book(moment.waited_for(), booked_s, time_s);
    booked_s = time_s;
  };
  for (const Change& change : changes_in(recording, lifetimes, activities)) {
    book_until(change.time_s);
    moment.apply(change);
  }
  book_until(recording.end_s);
  return ledger.close();
}

}  // namespace glowplug::trace
