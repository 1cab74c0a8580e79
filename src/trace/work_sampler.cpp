#include "trace/work_sampler.hpp"

#include <ctime>

#include "trace/other_ends.hpp"

namespace glowplug::trace {

void WorkSampler::saw_running(ThreadId thread, double since_s, double now_s) {
  const probe::ThreadNotes* notes = log_.notes_of(thread.second);
  if (notes == nullptr) return;
  History& history = histories_[thread];
  const Work* last = history.last_work ? &work_[*history.last_work] : nullptr;
  const bool goes_on = last != nullptr && last->end_s >= since_s;
  Work work{thread.first, thread.second, goes_on ? last->end_s : since_s, now_s};

  // A program that does something with each entry is slow for that reason.
  constexpr double entries_in_a_second = 100'000;
  const std::uint64_t listed = notes->entries_listed;
  const auto newly_listed = static_cast<double>(listed - std::exchange(history.entries_listed, listed));
  const bool is_listing = newly_listed > entries_in_a_second * (now_s - since_s);
  // An import has its step, so its stack says less.
  const double between_samples_s = goes_on && last->place && last->place->is_import ? 0.025 : 0.01;
  if (goes_on && now_s < history.sampled_s + between_samples_s && is_listing == !last->folder.empty()) {
    work.place = last->place;
  } else {
    ProcessMemory memory(thread.first);
    work.place = place_of(thread, memory);
    history.sampled_s = now_s;
  }
  if (is_listing) {
    work.folder = text_of(notes->folder);
  } else if (goes_on && work.place && work.place == last->place && !work.place->calls.empty()) {
    work.folder = last->folder;  // the library that has listed it still sorts or stores the names
  }
  add(history, std::move(work));
}

void WorkSampler::saw_asleep(ThreadId thread, double since_s, double now_s) {
  const auto history = histories_.find(thread);
  if (history == histories_.end() || !history->second.last_work) return;
  Work& last = work_[*history->second.last_work];
  if (last.end_s >= since_s) last.end_s = std::max(last.end_s, (since_s + now_s) / 2);
}

void WorkSampler::weigh_other_threads(int pid, double now_s) {
  History& history = histories_[{pid, other_threads}];
  const double elapsed_s = now_s - history.sampled_s;
  clockid_t clock{};
  timespec used{};
  if (elapsed_s < window_s || ::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &used) != 0) return;
  const double used_s = static_cast<double>(nanoseconds(used)) / 1e9;
  constexpr double longest_window_s = 0.6;
  if (elapsed_s < longest_window_s && used_s - history.used_s > elapsed_s / 8) {
    add(history, {pid, other_threads, history.sampled_s, now_s});
  }
  history.sampled_s = now_s;
  history.used_s = used_s;
}

PlaceRef WorkSampler::place_of(ThreadId thread, ProcessMemory& memory) {
  const probe::ThreadNotes* notes = log_.notes_of(thread.second);
  const std::uint64_t state = notes != nullptr ? notes->python_state.load() : 0;
  return state != 0 ? stacks_.place_of(memory, probe::PythonLayout(notes->python), state) : nullptr;
}

std::vector<Work> WorkSampler::work_since(double time_s) const {
  std::vector<Work> recent;
  for (const auto& [thread, history] : histories_) {
    if (history.last_work && work_[*history.last_work].end_s >= time_s) recent.push_back(work_[*history.last_work]);
  }
  return recent;
}

void WorkSampler::add(History& history, Work work) {
  Work* last = history.last_work ? &work_[*history.last_work] : nullptr;
  if (last != nullptr && last->end_s >= work.start_s && last->place == work.place && last->folder == work.folder) {
    last->end_s = work.end_s;
    return;
  }
  history.last_work = work_.size();
  work_.push_back(std::move(work));
}

}  // namespace glowplug::trace
