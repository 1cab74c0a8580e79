// The observer for `glowplug trace`: it writes each step to the shared log.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/loader_hooks.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/note_writer.hpp"
#include "probe/trace/observer.hpp"
#include "probe/trace/user_line.hpp"

namespace glowplug::probe {
namespace {

struct Thread {
  int pid = 0;
  int id = 0;
  int open_imports = 0;
  // Records of steps that were too short to keep. Using them again lets an endless program be traced in bounded space.
  std::array<Record*, 8> spare{};
  std::size_t spare_count = 0;
};

GLOWPLUG_PER_THREAD Thread thread;

// Starts at 2 µs and doubles as the log fills, up to about a second.
std::uint64_t shortest_kept_ns() {
  constexpr std::uint32_t records_per_doubling = 8192;
  return 2000ULL << std::min(shared_log()->records_used.load(std::memory_order_relaxed) / records_per_doubling, 19U);
}

bool is_worth_keeping(const Step& step, std::uint64_t elapsed_ns) {
  if (step.is_void) return false;
  static std::atomic<int> failures;
  if (is_gpu_call(step.event) && step.status != 0 && ++failures < 1000) return true;
  // Each module that was imported or compiled is counted, however quick it was.
  if (step.event == Event::bytecode || (step.event == Event::import && step.detail != nullptr)) return true;
  return elapsed_ns >= shortest_kept_ns();
}

// A line is found at the start of a step, so that a step that hangs has one. That is not free, and so it is rationed.
bool deserves_line(const Step& step) {
  if (step.event == Event::bytecode || step.event == Event::runtime) return false;
  if (step.event == Event::import && thread.open_imports > 1 && std::strchr(step.name, '.') != nullptr) return false;
  if (std::string_view(step.name).starts_with("cuGetProcAddress")) return false;
  static std::array<std::atomic<int>, 2> left{20'000, 5'000};
  auto& ration = left[step.is_routine ? 1 : 0];
  if (ration.load(std::memory_order_relaxed) <= 0) return false;
  --ration;
  return true;
}

void store_owner(const Step& step, Record& record) {
  if (step.owner != nullptr) record.detail = store_text(LoadedObject::at(step.owner).file());
}

__attribute__((constructor)) void start() {
  const KeepErrno kept;
  add_mark(Event::probe_started, ::getpid(), program_path(), ::getppid());
  own_notes();  // those of the program before the exec must go
  ::pthread_atfork(nullptr, nullptr, [] {
    thread = {};
    forget_own_notes();
    note_python_thread(true);
    add_mark(Event::forked, ::getpid(), {}, ::getppid());
  });
  start_watching_the_loader();
}

}  // namespace

bool is_observing() {
  return shared_log() != nullptr;
}

void began(Step& step) {
  if (thread.id == 0) thread = {.pid = ::getpid(), .id = static_cast<int>(::syscall(SYS_gettid))};
  if (step.event == Event::import) ++thread.open_imports;
  step.record = thread.spare_count > 0 ? thread.spare[--thread.spare_count] : new_record();
  if (step.record == nullptr) return;
  Record& record = *step.record;
  record.pid = thread.pid;
  record.thread = thread.id;
  record.event = step.event;
  record.name = store_text(step.name);
  record.detail = record.file = record.line = record.status = 0;
  if (step.detail != nullptr) record.detail = store_text(step.detail);
  record.line_is_borrowed = false;
  step.start_ns = monotonic_ns();
  if (!step.is_routine) store_owner(step, record);
  if (deserves_line(step)) store_user_line(record, is_gpu_call(step.event) && !step.is_routine);
  record.start_ns.store(step.start_ns, std::memory_order_release);
}

void ended(Step& step) {
  if (step.event == Event::import && thread.open_imports > 0) --thread.open_imports;
  // After a fork inside the step, the record is the parent's.
  if (step.record == nullptr || step.record->pid != thread.pid) return;
  Record& record = *step.record;
  const std::uint64_t end_ns = monotonic_ns();
  const std::uint64_t elapsed_ns = end_ns - step.start_ns;
  if (!is_worth_keeping(step, elapsed_ns) && thread.spare_count < thread.spare.size()) {
    record.start_ns.store(0, std::memory_order_release);
    thread.spare[thread.spare_count++] = &record;
    return;
  }
  if (step.is_routine) store_owner(step, record);
  if (step.event == Event::import) record.name = store_text(step.name);
  if (step.detail != nullptr) record.detail = store_text(step.detail);
  constexpr std::uint64_t notable_ns = 500'000;
  if (record.file == 0 && is_gpu_call(step.event) && elapsed_ns > notable_ns) store_user_line(record, true);
  record.status = step.status;
  record.end_ns.store(end_ns, std::memory_order_release);
}

void library_loaded(const char* path) {
  add_mark(Event::library_loaded, ::getpid(), path);
}

}  // namespace glowplug::probe
