#include "trace/stall_watch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "trace/kinds.hpp"

namespace glowplug::trace {

std::optional<std::string> StallWatch::glance(double now_s, const Phase& doing) {
  constexpr double stall_s = 2;
  const Stall stall(doing.kind, doing.wait.on);
  const double total_s = seconds_[stall] += now_s - (recent_.empty() ? 0 : recent_.back().first);
  recent_.emplace_back(now_s, stall);
  while (recent_.front().first < now_s - stall_s) recent_.pop_front();

  if (doing.kind == Kind::program || doing.kind == Kind::gpu_wait || doing.wait.on == Awaited::input)
    return std::nullopt;
  // A program at work is in and out of the driver all the time, and of waits for its own threads and workers.
  const bool is_routine = doing.kind == Kind::driver || (doing.kind == Kind::wait && doing.wait.on < Awaited::child);
  if (is_routine && now_s - doing.start_s < stall_s) return std::nullopt;
  // A slow disk is many short waits, so most of the recent glances are enough.
  const auto alike = std::ranges::count(recent_, stall, &std::pair<double, Stall>::second);
  if (2 * static_cast<std::size_t>(alike) <= recent_.size()) return std::nullopt;
  if (total_s < std::max(stall_s, 2.5 * told_seconds_[stall])) return std::nullopt;
  told_seconds_[stall] = total_s;
  return fmt::format("at {:.0f} s, {}", now_s, printable(describe(doing)));
}

}  // namespace glowplug::trace
