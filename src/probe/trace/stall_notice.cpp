// The observer for the first run under `glowplug run`. It leaves no sign of itself in the process, prints at most one
// line, gets help with PTX, and steps aside when start-up is over.
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/jit_help.hpp"
#include "probe/trace/loader_hooks.hpp"
#include "probe/trace/observer.hpp"
#include "probe/trace/stall_line.hpp"

namespace glowplug::probe {
namespace {

// A program that has made this many calls is at work.
constexpr int calls_of_a_start = 50'000;

struct Usage {
  std::uint64_t cpu_ns = 0;
  std::uint64_t disk_requests = 0;
};

std::atomic<bool> is_over;
std::atomic<bool> has_spoken;
std::atomic<int> calls;
std::atomic<std::uint64_t> jit_ns;
std::atomic<std::uint64_t> init_ns;
std::atomic<std::uint64_t> disk_ns;
std::atomic<const void*> jit_owner;
pid_t own_pid = 0;
GLOWPLUG_PER_THREAD const Step* outermost = nullptr;
GLOWPLUG_PER_THREAD Usage usage_before;
GLOWPLUG_PER_THREAD std::uint64_t init_inside_ns = 0;
GLOWPLUG_PER_THREAD std::uint64_t helped_inside_ns = 0;

Usage usage_of_thread() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const auto nanoseconds = [](const timeval& time) { return time.tv_sec * 1'000'000'000ULL + time.tv_usec * 1000ULL; };
  constexpr int blocks_per_request = 256;
  return {nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
          static_cast<std::uint64_t>(usage.ru_majflt + usage.ru_inblock / blocks_per_request)};
}

// The time asleep, as far as the reads that were made can account for it.
std::uint64_t disk_wait(std::uint64_t elapsed_ns, const Usage& before, const Usage& after) {
  constexpr std::uint64_t slowest_request_ns = 100'000'000;
  const std::uint64_t asleep_ns = elapsed_ns - std::min(elapsed_ns, after.cpu_ns - before.cpu_ns);
  return std::min(asleep_ns, (after.disk_requests - before.disk_requests) * slowest_request_ns);
}

// Edits the list itself, since some programs bring their own setenv.
void leave_the_environment() {
  const std::string_view own_path = LoadedObject::at(&calls).file();
  constexpr std::string_view variable = "LD_PRELOAD=";
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t start = text.starts_with(variable) ? text.find(own_path) : std::string_view::npos;
    if (start == std::string_view::npos) continue;
    if (text.size() == variable.size() + own_path.size()) {
      for (; *entry != nullptr; ++entry) entry[0] = entry[1];
      return;
    }
    // One separator goes too: the one before, or else the one after.
    const std::size_t from = start > variable.size() ? start - 1 : start;
    const std::size_t removed = own_path.size() + 1;
    std::memmove(*entry + from, *entry + from + removed, text.size() - from - removed);
    std::memset(*entry + text.size() - removed, 0, removed);
    return;
  }
}

void take_helper_variable() {
  const std::string_view name = protocol::jit_helper_variable;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(name) || (*entry)[name.size()] != '=') continue;
    enable_jit_help(*entry + name.size() + 1);
    for (; *entry != nullptr; ++entry) entry[0] = entry[1];
    return;
  }
}

__attribute__((constructor)) void start() {
  const KeepErrno kept;
  own_pid = ::getpid();
  leave_the_environment();
  take_helper_variable();
  start_watching_the_loader();
}

}  // namespace

void say(std::uint64_t nanoseconds, const char* what, std::string_view object) {
  termios terminal{};  // not isatty(), which `run` would take for a question of the program's
  if (has_spoken.exchange(true) || ::getpid() != own_pid || ::tcgetattr(STDERR_FILENO, &terminal) != 0) return;
  std::array<char, 100> name{};
  object.copy(name.data(), name.size() - 1);
  std::array<char, 300> line;
  const int size = std::snprintf(line.data(), line.size(),
                                 "glowplug: %.0f s so far went on %s%s; `glowplug trace COMMAND` gives the fix\n",
                                 static_cast<double>(nanoseconds) / 1e9, what, name.data());
  std::replace_if(line.begin(), line.begin() + size - 1, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), size);
}

bool is_observing() {
  return !is_over.load(std::memory_order_relaxed);
}

void began(Step& step) {
  if (++calls > calls_of_a_start) is_over = true;
  if (step.is_routine) return;
  step.start_ns = monotonic_ns();
  if (outermost != nullptr) return;
  outermost = &step;
  usage_before = usage_of_thread();
  init_inside_ns = helped_inside_ns = 0;
}

void ended(Step& step) {
  if (step.is_routine) return;
  const std::uint64_t elapsed_ns = monotonic_ns() - step.start_ns;
  if (step.event == Event::driver_init) init_inside_ns += elapsed_ns;
  if (step.event == Event::jit) {
    jit_ns += elapsed_ns;
    jit_owner = step.owner;
  }
  const std::uint64_t helped_ns = help_with_jit(step, elapsed_ns);
  jit_ns += helped_ns;
  if (outermost != &step) helped_inside_ns += helped_ns;
  if (outermost != &step) return;
  outermost = nullptr;
  const std::uint64_t waited_ns = disk_wait(elapsed_ns - helped_inside_ns, usage_before, usage_of_thread());
  disk_ns += waited_ns;
  init_ns += init_inside_ns - std::min(init_inside_ns, waited_ns);

  if (disk_ns >= stall_ns) {
    say(disk_ns, "waiting for the disk", "");
  } else if (jit_ns >= stall_ns) {
    const LoadedObject owner = LoadedObject::at(jit_owner);
    say(jit_ns, owner ? "compiling PTX for " : "compiling PTX", base_name(owner.file()));
  } else if (init_ns >= stall_ns) {
    say(init_ns, "starting the GPU driver", "");
  }
}

void library_loaded(const char* /*path*/) {}

}  // namespace glowplug::probe
