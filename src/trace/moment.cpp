#include "trace/moment.hpp"

#include <algorithm>
#include <ranges>

#include "trace/kinds.hpp"

namespace glowplug::trace {
namespace {

// The looks blur the ends of a sleep by this much.
constexpr double blur_s = 0.05;

bool is_compiler_process(const ThreadState& thread) {
  return !thread.open.empty() && thread.open.front()->kind == Kind::compiler && thread.open.front()->detail.empty();
}

bool is_program_or_wait(Kind kind) {
  return kind == Kind::program || kind == Kind::wait;
}

}  // namespace

Kind ThreadState::kind() const {
  const Kind doing = open.empty() ? Kind::program : open.back()->kind;
  const bool runs_python = doing == Kind::program || doing == Kind::import || doing == Kind::interpreter;
  if (sleep == nullptr) return runs_python && work != nullptr && !work->folder.empty() ? Kind::listing : doing;
  if (sleep->reason == Reason::disk) return Kind::disk;
  if (is_in_driver(doing) || doing == Kind::lock) return doing;
  if (sleep->reason == Reason::driver) return doing == Kind::exit ? doing : Kind::driver;
  // A compiler or a library that waits for its own threads and children is at work.
  const bool is_wait = runs_python ? sleep->wait.on != Awaited::unknown : sleep->wait.on >= Awaited::lock;
  return is_wait ? Kind::wait : doing;
}

std::vector<Change> changes_in(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                               const std::vector<Activity>& activities) {
  std::vector<Change> changes;
  const auto add = [&](Change change, double end_s) {
    // What a look finds is dated back, perhaps to before its process began.
    if (const auto process = lifetimes.find(change.pid); process != lifetimes.end()) {
      change.time_s = std::max(change.time_s, process->second.start_s);
    }
    if (end_s <= change.time_s) return;
    changes.push_back(change);
    change.time_s = end_s;
    change.begins = false;
    changes.push_back(change);
  };
  for (const auto& [pid, lifetime] : lifetimes) add({lifetime.start_s, true, pid, pid}, lifetime.end_s);
  for (const Activity& each : activities) add({each.start_s, true, each.pid, each.thread, &each}, each.end_s());
  std::map<int, std::pair<const Sleep*, const Sleep*>> following;
  for (const Sleep& each : recording.sleeps | std::views::reverse) {
    auto& [next, last] = following[each.thread];
    if (next == nullptr || next->wait.on != each.wait.on || next->place != each.place ||
        next->start_s > each.end_s + blur_s) {
      last = &each;
    }
    next = &each;
    add({.time_s = each.start_s,
         .begins = true,
         .pid = each.pid,
         .thread = each.thread,
         .sleep = next,
         .last_of_wait = last},
        each.end_s);
  }
  for (const Work& each : recording.work) {
    add({.time_s = each.start_s, .begins = true, .pid = each.pid, .thread = each.thread, .work = &each}, each.end_s);
  }
  std::ranges::stable_sort(changes, {}, &Change::time_s);
  return changes;
}

Moment::Moment(const Recording& recording, const std::map<int, Lifetime>& lifetimes)
    : root_(recording.root), end_s_(recording.end_s), lifetimes_(lifetimes) {
  processes_[root_][root_].pid = root_;
}

void Moment::apply(const Change& change) {
  if (change.activity == nullptr && change.sleep == nullptr && change.work == nullptr) {
    if (change.begins) processes_[change.pid][change.pid].pid = change.pid;
    if (!change.begins && change.pid != root_) processes_.erase(change.pid);
    return;
  }
  const auto process = processes_.find(change.pid);
  if (process == processes_.end()) return;
  ThreadState& thread = process->second[change.thread];
  thread.pid = change.pid;
  if (change.begins) {
    if (change.activity != nullptr) thread.open.push_back(change.activity);
    if (change.sleep != nullptr)
      std::tie(thread.sleep, thread.last_of_wait) = std::pair(change.sleep, change.last_of_wait);
    if (change.work != nullptr) thread.work = change.work;
    if (change.activity == nullptr) thread.last_place = thread.place();
    return;
  }
  std::erase(thread.open, change.activity);
  if (change.sleep == thread.sleep) thread.sleep = nullptr;
  if (change.work == thread.work) thread.work = nullptr;
  if (change.thread != change.pid && thread.open.empty() && thread.sleep == nullptr && thread.work == nullptr) {
    process->second.erase(change.thread);
  }
}

Moment::Choice Moment::waited_for() const {
  Choice best{&processes_.at(root_).at(root_)};
  if (!best.thread->is_idle()) return best;
  Sleepers above;
  for (const auto& [pid, threads] : processes_) {
    if (!find_sleepers_above(pid, above)) continue;
    const auto consider = [&](const ThreadState& thread) {
      if (weight_of(thread) <= weight_of(*best.thread) || !explains(thread, above)) return;
      const auto waiter = std::ranges::find_if(above, [&](const ThreadState* each) { return is_python(each->pid); });
      best = {&thread, waiter != above.end() ? *waiter : nullptr};
    };
    const ThreadState& main = threads.at(pid);
    consider(main);
    if (!main.is_idle()) continue;
    above.insert(above.begin(), &main);
    for (const auto& [id, thread] : threads) {
      if (id != pid) consider(thread);
    }
  }
  return best;
}

// The main threads of its ancestors, the nearest first. False if one of them is not idle.
bool Moment::find_sleepers_above(int pid, Sleepers& sleepers) const {
  sleepers.clear();
  constexpr int deepest = 64;  // reused ids can make a loop
  for (int depth = 0; depth < deepest && lifetimes_.contains(pid); ++depth) {
    pid = lifetimes_.at(pid).parent;
    const auto process = processes_.find(pid);
    if (process == processes_.end()) continue;
    const ThreadState& main = process->second.at(pid);
    // A compiler answers for the programs that it runs.
    if (!main.is_idle() || is_compiler_process(main)) return false;
    sleepers.push_back(&main);
  }
  return true;
}

bool Moment::is_python(int pid) const {
  const auto lifetime = lifetimes_.find(pid);
  return lifetime != lifetimes_.end() && lifetime->second.is_python;
}

// Whether the sleepers can be taken to wait for this thread. Any step will do, but threads and children that work or
// sleep in the background are many.
bool Moment::explains(const ThreadState& thread, const Sleepers& sleepers) const {
  if (!is_program_or_wait(thread.kind())) return true;
  if (sleepers.empty()) return false;  // its parent has left it
  const bool is_awake = thread.sleep == nullptr;
  return std::ranges::all_of(sleepers, [&](const ThreadState* sleeper) {
    const Wait& wait = sleeper->sleep->wait;
    // To Python, another program is a child with a command, whatever that one computes.
    const bool is_foreign = is_python(sleeper->pid) && !is_python(thread.pid);
    if (is_awake) return !is_foreign && (wait.is_for_others() || (wait.on == Awaited::timer && thread.place()));
    if (!wait.is_for_others() || (is_foreign && thread.sleep->wait.on < Awaited::lock)) return false;
    if (sleeper->pid == thread.pid) {
      // Where the trace was cut short, nobody knows which thread would have woken first.
      const bool is_unfinished = sleeper->last_of_wait->end_s >= end_s_;
      if (wait.on == Awaited::child || !thread.place() || (is_unfinished && thread.sleep->wait.on < Awaited::lock))
        return false;
    }
    // A wait that outlasts the sleeper's was not the reason for it.
    return thread.last_of_wait->last_seen_s <= sleeper->last_of_wait->last_seen_s;
  });
}

// A step, by the rank of its kind; then the program's work; then the most telling wait.
std::pair<int, int> Moment::weight_of(const ThreadState& thread) const {
  const Kind kind = thread.kind();
  if (!is_program_or_wait(kind)) return {2, facts_of(kind).rank};
  if (thread.sleep == nullptr) return {1, thread.place() ? 1 : 0};
  // A shell around the program must not hide what the program itself waits for.
  if (!is_python(thread.pid) && thread.sleep->wait.is_for_others()) return {0, -1};
  return {0, static_cast<int>(thread.sleep->wait.on)};
}

}  // namespace glowplug::trace
