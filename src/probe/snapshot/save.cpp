// A fork does the writing: it has one thread, so its memory stands still, and it may be damaged in the process.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <new>

#include "probe/snapshot/anonymous_memory.hpp"
#include "probe/snapshot/arrival.hpp"
#include "probe/snapshot/machine.hpp"
#include "probe/snapshot/mappings.hpp"
#include "probe/snapshot/missing_folders.hpp"
#include "probe/snapshot/signal_state.hpp"
#include "probe/snapshot/thread_state.hpp"
#include "probe/snapshot/writer.hpp"

namespace glowplug::snapshot {
namespace {

// At the start of the memory that parent and child share. The writer's scratch follows.
struct Shared {
  Failure failure{"the process that was writing the snapshot crashed"};
  Range unforked[4096];
};
constexpr std::size_t shared_bytes = page_up(sizeof(Shared) + writer_scratch_bytes);

// On the stack, and so saved with it.
struct Job {
  int file;
  Shared* shared;
  ThreadState thread;
  SignalState signals;
  LoaderState loader;
  StartState start;
};

Outcome outcome_of(const Failure& failure) {
  static char path[PATH_MAX];
  std::strncpy(path, failure.path, sizeof path - 1);
  return {failure ? Outcome::failed : Outcome::saved, failure.why, failure.error, {}, path};
}

[[noreturn]] void end_child(Shared& shared, const Failure& failure) {
  shared.failure = failure;
  for (;;) kernel(SYS_exit_group, 0);
}

void write_and_end(void* data, Address stack_pointer) {
  const Job& job = *static_cast<Job*>(data);
  const Address shared = address_of(job.shared);
  const Arena scratch{{shared + sizeof(Shared), shared + shared_bytes}};
  end_child(*job.shared, write_snapshot(job.file, stack_pointer, job.loader, scratch));
}

// Returns only in a process that has resumed.
Outcome be_saved(int file, Shared& shared) {
  Job job{file, &shared};
  prepare_for_saving();
  ::malloc_trim(0);  // whole pages that are free become zeros, which are not stored
  if (!job.thread.capture()) end_child(shared, {"this libc keeps its threads in an unknown way"});
  if (!job.loader.capture()) end_child(shared, {"this libc keeps its libraries in an unknown way"});
  forget_missing_folders();
  job.signals.capture();
  job.start.capture();

  const Arrival& arrival = *static_cast<Arrival*>(suspend(write_and_end, &job));

  job.thread.restore();
  job.signals.restore();
  job.loader.restore(arrival.renumberings);
  job.start.restore(arrival.start);
  keep_anonymous_behaviour(arrival.tables);
  ::brk(nullptr);  // fails, and so teaches libc where the break is now
  kernel(SYS_munmap, arrival.script.start, arrival.script.bytes());
  return {Outcome::resumed, nullptr, 0, arrival.start.start};
}

// Mappings that are marked to be left out of a fork must be in this one.
Failure fork_with_everything(Shared& shared, pid_t& child) {
  List<Range> unforked{shared.unforked};
  {
    MappingReader reader(MappingReader::Detail::full);
    for (Mapping mapping; reader.next(mapping);) {
      if ((mapping.marks & mark::dont_fork) == 0 || mapping.is_kernels()) continue;
      if (mapping.is_device) return {"the process has mapped a device"};
      unforked.add(mapping.range);
    }
  }
  if (unforked.has_overflowed) return {"the process has too many mappings"};
  for (const Range& range : unforked.items()) kernel(SYS_madvise, range.start, range.bytes(), MADV_DOFORK);
  child = ::fork();
  const int error = errno;
  for (const Range& range : unforked.items()) kernel(SYS_madvise, range.start, range.bytes(), MADV_DONTFORK);
  return child < 0 ? Failure{"the process could not fork", error} : Failure{};
}

}  // namespace

Outcome save(int file) {
  if (!is_supported_machine()) return outcome_of({"unsupported"});
  if (kernel(SYS_gettid) != kernel(SYS_getpid)) return outcome_of({"only the main thread can be saved"});
  const long memory =
      kernel(SYS_mmap, 0, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == -1) return outcome_of({"there is no memory to save the process with", errno});
  Shared& shared = *new (at(memory)) Shared;

  // With SIGXFSZ blocked too, a write past the limit just fails.
  sigset_t all, previous;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &previous);
  pid_t child = -1;
  const Failure failure = fork_with_everything(shared, child);
  if (child == 0) {
    set_signal_mask(all_signals);
    return be_saved(file, shared);
  }
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  // If SIGCHLD is ignored this fails, but only once the child has ended.
  while (child > 0 && kernel(SYS_wait4, child, nullptr, 0, nullptr) < 0 && errno == EINTR) {
  }
  const Outcome outcome = outcome_of(failure ? failure : shared.failure);
  kernel(SYS_munmap, memory, shared_bytes);
  return outcome;
}

}  // namespace glowplug::snapshot
