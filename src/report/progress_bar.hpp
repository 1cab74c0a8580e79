#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "base/clock.hpp"
#include "report/terminal.hpp"

namespace glowplug {

// One line on standard error, if that is a terminal and the work lasts. It is wiped at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Any thread may call it, as often as it likes.
  void show(std::uint64_t done_bytes, std::uint64_t total_bytes);

 private:
  std::string label_;
  Terminal terminal_;
  std::mutex mutex_;
  Instant next_drawing_;
  bool is_drawn_ = false;
};

// A new bar, which lasts as long as the function does.
std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)> show_progress(const std::string& label);

}  // namespace glowplug
