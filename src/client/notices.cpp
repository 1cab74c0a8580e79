#include "client/notices.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "host/filesystems.hpp"
#include "host/state_folders.hpp"
#include "profile/history.hpp"

namespace glowplug {
namespace {

bool has_terminal() {
  return ::isatty(STDERR_FILENO) != 0 && ::tcgetpgrp(STDERR_FILENO) == ::getpgrp();
}

void announce_once(const fs::path& cache) {
  make_private_folder(cache);
  if (!Fd(::open((cache / "announced").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) return;
  say_on_terminal(
      "after this run, its imports are saved to start the next one at once, and an idle Python may stay on the GPU. "
      "`glowplug status` shows them and `glowplug stop` ends it.");
}

void point_to_why_once(const WatchedRun& run, const fs::path& cache) {
  if (run.history.has_pointed_to_why || run.history.runs < 2 || !run.history.last_run) return;
  double seconds = 0;
  for (const Reason& reason : run.history.last_run->reasons)
    seconds += has_a_fix(reason.id) ? reason.seconds.value_or(0) : 0;
  if (seconds <= 1) return;
  change_history(cache, run.request.command, [](History& history) { history.has_pointed_to_why = true; });
  say_on_terminal(fmt::format(
      "the last run of this command lost {:.1f} s to something that you can change. See `glowplug why`.", seconds));
}

}  // namespace

void say_on_terminal(const std::string& text) {
  if (has_terminal()) write_all(STDERR_FILENO, "glowplug: " + text + "\n");
}

void give_notices(const WatchedRun& run, bool is_observed) {
  if (run.request.is_child || !has_terminal() || run.request.settings.ceiling.level == Level::plain) return;
  try {
    const fs::path cache = cache_folder(run.request.environment());
    if (is_observed && can_write_in(cache)) announce_once(cache);
    point_to_why_once(run, cache);
  } catch (const Error&) {
    return;
  }
}

}  // namespace glowplug
