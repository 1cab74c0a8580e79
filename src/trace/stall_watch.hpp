#pragma once

#include <deque>
#include <map>
#include <optional>

#include "trace/result.hpp"

namespace glowplug::trace {

// Decides, from a glance at the program every so often, when to tell the user what is happening.
class StallWatch {
 public:
  static constexpr double glance_interval_s = 0.1;

  // `doing.start_s` is when the current step began.
  std::optional<std::string> glance(double now_s, const Phase& doing);

 private:
  using Stall = std::pair<Kind, Awaited>;

  std::deque<std::pair<double, Stall>> recent_;
  std::map<Stall, double> seconds_;
  std::map<Stall, double> told_seconds_;
};

}  // namespace glowplug::trace
