#include "report/progress_bar.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "base/fd.hpp"

namespace glowplug {
namespace {
constexpr Seconds pause{0.1};
constexpr std::string_view wipe_line = "\r\x1b[K";
}  // namespace

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), terminal_(Terminal::of(STDERR_FILENO)), next_drawing_(now() + pause) {}

ProgressBar::~ProgressBar() {
  if (is_drawn_) write_all(STDERR_FILENO, wipe_line);
}

void ProgressBar::show(std::uint64_t done_bytes, std::uint64_t total_bytes) {
  if (!terminal_.is_interactive || total_bytes == 0) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || now() < next_drawing_) return;
  next_drawing_ = now() + pause;
  is_drawn_ = true;
  constexpr std::uint64_t width = 30;
  const std::string filled(std::min(width, done_bytes * width / total_bytes), '#');
  const std::string line = fmt::format("{} [{:<{}}] {:3}%  {} of {} MiB", label_, filled, width,
                                       done_bytes * 100 / total_bytes, done_bytes >> 20, total_bytes >> 20);
  write_all(STDERR_FILENO, fmt::format("{}{}", wipe_line, line.substr(0, terminal_.columns - 1)));
}

std::function<void(std::uint64_t, std::uint64_t)> show_progress(const std::string& label) {
  return [bar = std::make_shared<ProgressBar>(label)](auto done, auto total) { bar->show(done, total); };
}

}  // namespace glowplug
