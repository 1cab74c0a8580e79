// A library that fills gigabytes of new memory on one thread spends most of that time in page faults. Here they are
// taken beforehand, in huge pages where the kernel allows and on several cores.
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "probe/loaded_objects.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

constexpr std::size_t smallest_allocation = 128UL << 20;
constexpr std::size_t piece_bytes = 32UL << 20;

void* (*library_allocate)(std::size_t) = nullptr;
std::atomic<int> allocations_left;
std::size_t expected_bytes = 0;

struct Untouched {
  std::atomic<std::uintptr_t> next;
  std::uintptr_t end;
};

void* touch_pieces(void* shared) {
  auto& memory = *static_cast<Untouched*>(shared);
  const std::uintptr_t page_bytes = ::getpagesize();
  for (std::uintptr_t piece = 0; (piece = memory.next.fetch_add(piece_bytes)) < memory.end;) {
    for (std::uintptr_t page = piece; page < std::min(piece + piece_bytes, memory.end); page += page_bytes) {
      *reinterpret_cast<volatile char*>(page) = 0;
    }
  }
  return nullptr;
}

void fault_in(std::uintptr_t start, std::size_t size) {
  const std::uintptr_t page_mask = ::getpagesize() - 1;
  Untouched memory{.next = (start + page_mask) & ~page_mask, .end = (start + size) & ~page_mask};
  ::madvise(reinterpret_cast<void*>(memory.next.load()), memory.end - memory.next, MADV_HUGEPAGE);

  cpu_set_t cores;
  const int core_count = ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  std::array<pthread_t, 7> helpers{};
  int started = 0;
  // The program's signals must not land on these threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  while (started < std::min<int>(core_count - 1, helpers.size()) &&
         ::pthread_create(&helpers[started], nullptr, touch_pieces, &memory) == 0) {
    ++started;
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  touch_pieces(&memory);
  while (started > 0) ::pthread_join(helpers[--started], nullptr);
}

bool is_expected(std::size_t size) {
  return allocations_left > 0 && size >= expected_bytes / 2 && size <= expected_bytes + expected_bytes / 16;
}

void* allocate(std::size_t size) {
  // A tail call, so that a small allocation costs no more and std::bad_alloc meets no frame of ours.
  if (size < smallest_allocation || !is_expected(size)) return library_allocate(size);
  --allocations_left;
  void* memory = library_allocate(size);
  const int error = errno;
  fault_in(reinterpret_cast<std::uintptr_t>(memory), size);
  errno = error;
  return memory;
}

void watch_operator_new(const LoadedObject& library) {
  void** place = library.import_of("_Znwm");
  // An import that has never been called still leads to the loader, which would overwrite ours.
  if (place == nullptr || library.segment_at(*place) != nullptr) return;
  library_allocate = reinterpret_cast<decltype(library_allocate)>(*place);
  library.overwrite(place, reinterpret_cast<void*>(allocate));
}

PyObject* fault_in_large_allocations(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  int count = 0;
  if (PyArg_ParseTuple(arguments, "yik", &name, &count, &expected_bytes) == 0) return nullptr;
  allocations_left = count;
  if (const auto library = LoadedObject::named(name); library && library_allocate == nullptr) {
    watch_operator_new(library);
  }
  return none();
}

}  // namespace

void add_large_allocations(PyObject* module) {
  define(module, "fault_in_large_allocations", fault_in_large_allocations);
}

}  // namespace glowplug::probe
