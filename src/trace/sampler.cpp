#include "trace/sampler.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/process.hpp"
#include "trace/sleep_reason.hpp"

namespace glowplug::trace {
namespace {

constexpr double rarest_look_s = 0.25;

char state_in(const std::string& stat) {
  const std::size_t name_end = stat.rfind(") ");
  return name_end == std::string::npos ? 'X' : stat[name_end + 2];
}

// Running, or waiting for a core. Nothing where the kernel keeps no such account.
std::optional<double> seconds_awake(const std::string& account) {
  const Strings fields = words(account);
  if (fields.size() < 2 || fields[0] == "0") return std::nullopt;
  return static_cast<double>(parse_integer(fields[0]).value_or(0) + parse_integer(fields[1]).value_or(0)) / 1e9;
}

// A name may improve: a child execs, or a table could not be read at first. It is asked again as the sleep doubles.
bool is_worth_renaming(const Sleep& sleep, double now_s) {
  constexpr double first_s = 0.02;
  const auto doublings = [&](double time_s) { return std::ilogb(std::max(1.0, (time_s - sleep.start_s) / first_s)); };
  return sleep.reason == Reason::other && doublings(now_s) > doublings(sleep.end_s);
}

}  // namespace

void Sampler::look_at(const std::set<ThreadId>& threads) {
  last_round_s_ = std::exchange(round_s_, log_.clock());
  for (const ThreadId& thread : threads) look_at(thread, last_round_s_);
  for (const auto& [pid, id] : threads) {
    if (pid == id) look_at_other_threads(pid, threads);
  }
}

void Sampler::fill_in(Recording& recording, bool only_current) {
  const auto last_look_at = [&](const auto& each) {
    const auto crowd = crowds_.find(each.pid);
    if (each.thread == other_threads) return last_round_s_ - WorkSampler::window_s;
    return each.thread != each.pid && crowd != crowds_.end() && crowd->second.is_watched ? crowd->second.looked_s
                                                                                         : round_s_;
  };
  if (only_current) {
    for (const auto& [thread, history] : histories_) {
      const Sleep* last = history.last_sleep ? &sleeps_[*history.last_sleep] : nullptr;
      if (last != nullptr && last->last_seen_s >= last_look_at(*last)) recording.sleeps.push_back(*last);
    }
  } else {
    recording.sleeps = sleeps_;
    recording.private_texts = namer_.other_ends().private_texts();
  }
  recording.work = only_current ? workers_.work_since(last_round_s_ - rarest_look_s) : workers_.work();
  for (Sleep& sleep : recording.sleeps)
    sleep.end_s = sleep.last_seen_s >= last_look_at(sleep) ? recording.end_s : sleep.end_s;
  for (Work& work : recording.work) work.end_s = work.end_s >= last_look_at(work) ? recording.end_s : work.end_s;
  recording.process_ends = process_ends_;
}

// The sleep of its main thread at the last look, unless that was on the disk or the driver.
const Sleep* Sampler::idle_sleep_of(int pid) const {
  const auto history = histories_.find({pid, pid});
  if (history == histories_.end() || !history->second.is_asleep) return nullptr;
  const Sleep& sleep = sleeps_[*history->second.last_sleep];
  return sleep.reason == Reason::other ? &sleep : nullptr;
}

// Stacks and names are costly, and matter only for a thread that the command may be waiting for.
bool Sampler::is_in_question(ThreadId thread) {
  const auto [pid, id] = thread;
  if (pid != id) return idle_sleep_of(pid) != nullptr && is_in_question({pid, pid});
  if (pid == root_) return true;
  const auto [parent, is_new] = parents_.try_emplace(pid);
  if (is_new) parent->second = process_state(pid).value_or(ProcessState()).parent;
  const bool is_parent_busy =
      histories_.contains({parent->second, parent->second}) && idle_sleep_of(parent->second) == nullptr;
  return !is_parent_busy && idle_sleep_of(root_) != nullptr;
}

// Python's other threads get a look once the main thread has waited for a while, and the rarer the more they are.
void Sampler::look_at_other_threads(int pid, const std::set<ThreadId>& seen) {
  constexpr double a_while_s = 0.02;
  constexpr double share_of_time = 0.01;
  constexpr int most_threads = 64;
  const Sleep* sleep = is_in_question({pid, pid}) ? idle_sleep_of(pid) : nullptr;
  if (sleep != nullptr && sleep->wait.on == Awaited::thread) workers_.weigh_other_threads(pid, round_s_);
  const double idle_since_s = sleep != nullptr ? histories_[{pid, pid}].idle_since_s : round_s_;
  const bool is_waiting = sleep != nullptr && sleep->wait.on <= Awaited::timer && round_s_ > idle_since_s + a_while_s;
  Crowd& crowd = crowds_[pid];
  // One more look after a long wait tells which threads have slept on, and so were not the reason for it.
  const bool has_woken =
      !is_waiting && std::exchange(crowd.is_watched, false) && round_s_ > crowd.idle_since_s + rarest_look_s;
  if (!has_woken && (!is_waiting || round_s_ < crowd.next_look_s)) return;
  const double since_s = std::max({crowd.looked_s, has_woken ? 0 : idle_since_s, round_s_ - 2 * rarest_look_s});
  const double before_s = log_.clock();
  int looks = 0;
  for (const int id : numbers_in_folder(fmt::format("/proc/{}/task", pid))) {
    const probe::ThreadNotes* notes = log_.notes_of(id);
    if (notes == nullptr || notes->python_state == 0 || seen.contains({pid, id}) || ++looks > most_threads) continue;
    look_at({pid, id}, since_s);
  }
  const double pause_s = std::clamp((log_.clock() - before_s) / share_of_time, a_while_s, rarest_look_s);
  crowd = {
      .is_watched = is_waiting, .idle_since_s = idle_since_s, .looked_s = round_s_, .next_look_s = round_s_ + pause_s};
}

// Finding the file is half the cost of a look at a running thread, so it stays open for the first few processes.
char Sampler::state_of(ThreadId thread, const std::string& folder) {
  constexpr std::size_t most_kept_open = 16;
  const auto [pid, id] = thread;
  if (pid == id && stat_files_.size() < most_kept_open && !stat_files_.contains(pid)) {
    stat_files_[pid] = open_to_read(folder + "stat");
  }
  const auto kept = stat_files_.find(id);
  if (kept != stat_files_.end()) {
    if (const char state = state_in(read_start(kept->second)); state != 'X' && state != 'Z') return state;
    stat_files_.erase(kept);
  }
  return state_in(read_start(folder + "stat"));
}

void Sampler::look_at(ThreadId thread, double since_s) {
  const auto [pid, id] = thread;
  const std::string folder = fmt::format("/proc/{}/task/{}/", pid, id);
  const char state = state_of(thread, folder);
  if (state == 'Z' || state == 'X') {
    // A main thread may end before the others do, and the process lasts until they have.
    if (pid == id && list_folder(fmt::format("/proc/{}/task", pid)).size() <= 1) {
      process_ends_.emplace(pid, (since_s + log_.clock()) / 2);
    }
    if (pid != id || process_ends_.contains(pid)) {
      histories_.erase(thread);
      if (pid == id) parents_.erase(pid);
      return;
    }
  }
  if (state == 'R') {
    saw_running(thread, since_s);
  } else {
    saw_asleep(thread, folder, state, since_s);
  }
}

void Sampler::saw_running(ThreadId thread, double since_s) {
  History& history = histories_[thread];
  history.is_asleep = false;
  const probe::ThreadNotes* notes = log_.notes_of(thread.second);
  if (notes == nullptr || !is_in_question(thread)) return;
  // A thread that makes the same vain attempt this often does nothing else.
  const double attempts_of_a_spin = std::max(10.0, 20'000 * (round_s_ - since_s));
  const std::array setbacks{&notes->refusal, &notes->miss};
  const probe::Setback* spin = nullptr;
  for (std::size_t index = 0; index < setbacks.size(); ++index) {
    const std::uint32_t repeats = setbacks[index]->repeats;
    if (repeats > std::exchange(history.repeats[index], repeats) + attempts_of_a_spin) spin = setbacks[index];
  }
  if (spin == nullptr) {
    workers_.saw_running(thread, since_s, round_s_);
    return;
  }
  ProcessMemory memory(thread.first);
  record(history, {.pid = thread.first,
                   .thread = thread.second,
                   .start_s = std::max(since_s, history.last_sleep ? sleeps_[*history.last_sleep].end_s : 0),
                   .end_s = log_.clock(),
                   .wait = namer_.polling_for(thread.first, *spin, *notes),
                   .place = workers_.place_of(thread, memory)});
  sleeps_[*history.last_sleep].last_seen_s = round_s_;
  history.account.clear();
  history.is_asleep = true;
}

void Sampler::saw_asleep(ThreadId thread, const std::string& folder, char state, double since_s) {
  const double gap_s = round_s_ - since_s;
  std::string account = read_start(folder + "schedstat");
  const double now_s = log_.clock();
  const auto awake_s = seconds_awake(account);
  if (const probe::ThreadNotes* notes = log_.notes_of(thread.second); !awake_s) {
    const std::uint32_t calls = notes != nullptr ? notes->calls.load() : 0;
    account = calls % 2 == 1 ? std::to_string(calls) : "";  // this too changes whenever the thread has run
  }
  History& history = histories_[thread];
  const bool was_asleep = std::exchange(history.is_asleep, false);
  const double total_asleep_s = now_s - awake_s.value_or(0);
  const double slept_s = awake_s && history.last_sleep ? total_asleep_s - history.total_asleep_s : gap_s;
  if (!was_asleep) {
    workers_.saw_asleep(thread, since_s, round_s_);
    history.idle_since_s = now_s;
  }
  Sleep* same = !account.empty() && account == history.account ? &sleeps_[*history.last_sleep] : nullptr;
  const bool wants_details = is_in_question(thread);
  if (same == nullptr || (wants_details && (!history.has_details || is_worth_renaming(*same, now_s)))) {
    WaitNamer::Naming naming;
    const double began_s = same != nullptr ? same->start_s - gap_s : since_s;
    Sleep sleep = examine(thread, folder, state, wants_details ? std::optional(began_s) : std::nullopt, naming);
    // If it woke as we were asking, the answers may be of different moments.
    if (sleep.reason == Reason::other && state_of(thread, folder) == 'R') return;
    sleep.end_s = now_s;
    if (same == nullptr) {
      // The cap leaves out time that a hypervisor took, which the account shows as sleep.
      add_sleep(history, std::move(sleep), naming, std::clamp(slept_s / 2, 0.0, 4 * gap_s));
    } else if (!history.has_details ||
               (!same->wait.is_polling && sleep.wait.on >= same->wait.on && sleep.place == same->place)) {
      std::tie(same->wait, same->place, same->command) = std::tie(sleep.wait, sleep.place, sleep.command);
    }
    history.has_details = wants_details;
  }
  sleeps_[*history.last_sleep].end_s = now_s;
  sleeps_[*history.last_sleep].last_seen_s = round_s_;
  name_faults(thread, history);
  history.total_asleep_s = total_asleep_s;
  history.account = account;
  history.is_asleep = true;
}

// With `awake_s`, a time at which it was awake, it also gives the wait and the place.
Sleep Sampler::examine(ThreadId thread, const std::string& folder, char state, std::optional<double> awake_s,
                       WaitNamer::Naming& naming) {
  const auto [pid, id] = thread;
  Sleep sleep{.pid = pid, .thread = id};
  if (state != 'S' && state != 'D') return sleep;
  ProcessMemory memory(pid);
  const SleepingThread facts{
      .is_uninterruptible = state == 'D',
      .system_call = system_call_of(thread, folder),
      .kernel_function = read_start(folder + "wchan"),
      .file_open_as = [&](std::uint64_t number) { return link_target(fmt::format("{}fd/{}", folder, number)); },
      .text_at = [&](std::uint64_t address) { return memory.text_at(address); }};
  has_seen_reason_ = has_seen_reason_ || facts.kernel_function.size() > 1;
  Cause cause = cause_of_sleep(facts);
  sleep.reason = cause.reason;
  sleep.file = std::move(cause.file);
  sleep.is_page_fault = cause.reason == Reason::disk && facts.system_call.starts_with('-');
  if (cause.reason == Reason::driver || !awake_s) return sleep;
  // Other threads wait for each other and for the interpreter's lock all the time, which never explains anything.
  if (pid != id && facts.system_call.starts_with(fmt::format("{} ", SYS_futex))) return sleep;
  sleep.place = workers_.place_of(thread, memory);
  if (cause.reason == Reason::disk) return sleep;
  // A program may take a moment between an attempt and its pause, as to log it.
  constexpr double moment_s = 0.05;
  const auto awake_ns = probe::monotonic_ns() - static_cast<std::uint64_t>((log_.clock() - *awake_s + moment_s) * 1e9);
  naming = namer_.name({pid, facts.system_call, facts.kernel_function, log_.notes_of(id), awake_ns}, memory);
  sleep.wait = naming.wait;
  if (pid != root_) sleep.command = namer_.other_ends().command(pid);
  return sleep;
}

// As the file `syscall` has it.
std::string Sampler::system_call_of(ThreadId thread, const std::string& folder) {
  const probe::ThreadNotes* notes = log_.notes_of(thread.second);
  std::string told = read_start(folder + "syscall");
  has_seen_reason_ = has_seen_reason_ || !told.empty();
  if (!told.empty() || notes == nullptr || notes->calls % 2 == 0) return told;
  const auto [number, first, second, third, fourth] = notes->call;
  return fmt::format("{} {:#x} {:#x} {:#x} {:#x} 0 0", number, first, second, third, fourth);
}

// The sleep since the last one seen is shared between that one and this.
void Sampler::add_sleep(History& history, Sleep sleep, const WaitNamer::Naming& naming, double share_s) {
  if (history.last_sleep) {
    Sleep& last = sleeps_[*history.last_sleep];
    share_s = std::min(share_s, (sleep.end_s - last.end_s) / 2);
    last.end_s += share_s;
  }
  sleep.start_s = std::max(0.0, sleep.end_s - share_s);
  const WaitNamer::Naming& before = history.suspicion;
  if (naming.if_repeated && naming.if_repeated == before.if_repeated && naming.miss_ns != before.miss_ns) {
    sleeps_[history.suspected_pause].wait = sleep.wait = *naming.if_repeated;
  }
  record(history, std::move(sleep));
  if (naming.wait.on != Awaited::timer) return;
  history.suspected_pause = *history.last_sleep;
  history.suspicion = naming;
}

// Polling counts as waiting, with the attempts between its pauses.
void Sampler::record(History& history, Sleep sleep) {
  const double no_time_s = sleep.wait.is_polling ? 5e-3 : 20e-6;
  Sleep* last = history.last_sleep ? &sleeps_[*history.last_sleep] : nullptr;
  const auto likeness = [](const Sleep& each) {
    return std::tie(each.reason, each.file, each.wait, each.place, each.is_page_fault);
  };
  if (last != nullptr && likeness(*last) == likeness(sleep) && sleep.start_s - last->end_s < no_time_s) {
    last->end_s = sleep.end_s;
    return;
  }
  history.last_sleep = sleeps_.size();
  sleeps_.push_back(std::move(sleep));
}

// Faults in an import are on its libraries, which its steps name.
void Sampler::name_faults(ThreadId thread, History& history) {
  const Sleep& sleep = sleeps_[*history.last_sleep];
  if (!sleep.is_page_fault || !sleep.file.empty() || (sleep.place && sleep.place->is_import)) return;
  std::vector<std::size_t>& unnamed = history.unnamed_faults;
  if (!unnamed.empty() && sleeps_[unnamed.back()].place != sleep.place) unnamed.clear();
  if (unnamed.empty() || unnamed.back() != *history.last_sleep) unnamed.push_back(*history.last_sleep);
  constexpr double worth_a_survey_s = 0.03;
  if (sleep.end_s - sleeps_[unnamed.front()].start_s < worth_a_survey_s) return;
  const std::string file = mapped_files_.growing_in(thread.first, sleep.end_s);
  if (file.empty()) return;
  for (const std::size_t index : std::exchange(unnamed, {})) sleeps_[index].file = file;
}

}  // namespace glowplug::trace
