#include "trace/sampler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.hpp"

namespace glowplug::trace {
namespace {

Fd open_to_read(const std::string& path) {
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::string read_start(const Fd& file, std::uint64_t offset = 0) {
  std::array<char, 1024> bytes;
  const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  return {bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

std::string read_start(const std::string& path, std::uint64_t offset = 0) {
  return read_start(open_to_read(path), offset);
}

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

}  // namespace

void Sampler::look_at(const std::set<ThreadId>& threads) {
  const double now_s = log_.clock();
  ++round_;
  for (const ThreadId& thread : threads) look_at(thread, now_s - last_round_s_);
  last_round_s_ = now_s;
}

std::vector<Sleep> Sampler::current_sleeps() const {
  std::vector<Sleep> current;
  for (const auto& [thread, history] : histories_) {
    if (history.last_round_asleep == round_) current.push_back(sleeps_[*history.last_sleep]);
  }
  return current;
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

void Sampler::look_at(ThreadId thread, double gap_s) {
  const auto [pid, id] = thread;
  const std::string folder = fmt::format("/proc/{}/task/{}/", pid, id);
  const char state = state_of(thread, folder);
  if (state == 'Z' || state == 'X') {
    // A main thread may end before the others do, and the process lasts until they have.
    if (pid == id && list_folder(fmt::format("/proc/{}/task", pid)).size() <= 1) {
      process_ends_.emplace(pid, log_.clock() - gap_s / 2);
    }
    if (pid != id || process_ends_.contains(pid)) {
      histories_.erase(thread);
      return;
    }
  }
  if (state == 'R') return;

  const std::string account = read_start(folder + "schedstat");
  const double now_s = log_.clock();
  const auto awake_s = seconds_awake(account);
  History& history = histories_[thread];
  const bool was_asleep = history.last_round_asleep == round_ - 1;
  const double total_asleep_s = now_s - awake_s.value_or(0);
  const double slept_s = awake_s && history.last_sleep ? total_asleep_s - history.total_asleep_s : gap_s;
  if (was_asleep && awake_s && account == history.account) {
    sleeps_[*history.last_sleep].end_s = now_s;
  } else {
    Cause cause = cause_for(thread, folder, state);
    if (state_of(thread, folder) == 'R' && cause.reason == Reason::other) return;  // it woke as we were asking
    // The sleep since the last one seen is shared between that one and this. The cap leaves out time that a
    // hypervisor took, which the account shows as sleep.
    double share_s = std::clamp(slept_s / 2, 0.0, 4 * gap_s);
    Sleep* last = history.last_sleep ? &sleeps_[*history.last_sleep] : nullptr;
    if (last != nullptr) {
      share_s = std::min(share_s, (now_s - last->end_s) / 2);
      last->end_s += share_s;
    }
    constexpr double no_time_s = 20e-6;
    if (last != nullptr && last->reason == cause.reason && last->file == cause.file &&
        now_s - share_s - last->end_s < no_time_s) {
      last->end_s = now_s;
    } else {
      history.last_sleep = sleeps_.size();
      sleeps_.push_back({pid, id, std::max(0.0, now_s - share_s), now_s, cause.reason, std::move(cause.file)});
    }
  }
  history.total_asleep_s = total_asleep_s;
  history.account = account;
  history.last_round_asleep = round_;
}

Cause Sampler::cause_for(ThreadId thread, const std::string& folder, char state) {
  if (state != 'S' && state != 'D') return {};
  const SleepingThread facts{
      .is_uninterruptible = state == 'D',
      .system_call = read_start(folder + "syscall"),
      .kernel_function = read_start(folder + "wchan"),
      .file_open_as = [&](std::uint64_t number) { return link_target(fmt::format("{}fd/{}", folder, number)); },
      .text_at =
          [&](std::uint64_t address) {
            const std::string bytes = read_start(fmt::format("/proc/{}/mem", thread.first), address);
            return bytes.substr(0, bytes.find('\0'));
          }};
  has_seen_reason_ = has_seen_reason_ || !facts.system_call.empty() || facts.kernel_function.size() > 1;
  return cause_of_sleep(facts);
}

}  // namespace glowplug::trace
