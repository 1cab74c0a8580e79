#include "probe/snapshot/thread_state.hpp"

#include <pthread.h>

#include "probe/snapshot/machine.hpp"

// Since glibc 2.35.
extern "C" __attribute__((weak, visibility("default"))) const std::ptrdiff_t rseq_offset asm("__rseq_offset");
extern "C" __attribute__((weak, visibility("default"))) const unsigned rseq_size asm("__rseq_size");

namespace glowplug::snapshot {
namespace {

constexpr std::size_t robust_list_bytes = 3 * sizeof(long);

// The layout of glibc's thread block is private. But a thread's clock is named after its id, so the field is the one
// that changes the clock's name.
pid_t* find_thread_id() {
  constexpr std::size_t searched_bytes = 1024;
  const pthread_t self = ::pthread_self();
  const pid_t id = kernel(SYS_gettid);
  clockid_t usual = 0;
  ::pthread_getcpuclockid(self, &usual);
  for (volatile pid_t& field : std::span(at<pid_t>(self), searched_bytes / sizeof(pid_t))) {
    if (field != id) continue;
    clockid_t changed = usual;
    field = id + 1;
    ::pthread_getcpuclockid(self, &changed);
    field = id;
    if (changed != usual) return const_cast<pid_t*>(&field);
  }
  return nullptr;
}

}  // namespace

bool Rseq::unregister() {
  if (&rseq_size == nullptr || rseq_size == 0) return true;
  area = thread_pointer() + rseq_offset;
  // The kernel wants the length that was registered, which glibc does not publish.
  constexpr int unregister_flag = 1;
  for (bytes = 32; bytes <= 1024; ++bytes) {
    if (kernel(rseq_call, area, bytes, unregister_flag, rseq_signature) == 0) return true;
  }
  bytes = 0;
  return at<std::int32_t>(area)[1] < 0;
}

void Rseq::register_again() const {
  // glibc reads this as the CPU's number. Unless it says so, each new thread must register too, or abort.
  constexpr std::int32_t registration_failed = -2;
  if (bytes != 0 && kernel(rseq_call, area, bytes, 0, rseq_signature) != 0)
    at<std::int32_t>(area)[1] = registration_failed;
}

bool ThreadState::capture() {
  thread_id = find_thread_id();
  if (thread_id == nullptr) return false;
  if (thread_id[1] == *thread_id) process_id = thread_id + 1;
  std::size_t bytes = 0;
  kernel(SYS_get_robust_list, 0, &robust_list, &bytes);
  return rseq.unregister();
}

void ThreadState::restore() const {
  kernel(SYS_set_tid_address, thread_id);
  *thread_id = kernel(SYS_gettid);
  if (process_id != nullptr) *process_id = *thread_id;
  kernel(SYS_set_robust_list, robust_list, robust_list_bytes);
  rseq.register_again();
}

}  // namespace glowplug::snapshot
