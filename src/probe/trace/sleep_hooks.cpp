// Where the kernel hides a sleeping thread's system call, as gVisor does, the thread notes it on its way in.
#undef _FORTIFY_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "probe/trace/hooking.hpp"
#include "probe/trace/wait_observer.hpp"

namespace glowplug::probe {

// The hook of `function`, which notes the arguments of NotedCall that follow.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define NOTED(result, function, parameters, arguments, ...) \
  GLOWPLUG_HOOK result function parameters {                \
    const NotedCall noted(__VA_ARGS__);                     \
    return next_definition<function>(#function) arguments;  \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
NOTED(int, nanosleep, (const timespec* time, timespec* left), (time, left), SYS_nanosleep)
NOTED(int, clock_nanosleep, (clockid_t clock, int flags, const timespec* time, timespec* left),
      (clock, flags, time, left), SYS_nanosleep)
NOTED(int, usleep, (useconds_t time), (time), SYS_nanosleep)
NOTED(int, poll, (pollfd* list, nfds_t count, int time), (list, count, time), SYS_poll, list, count)
NOTED(int, select, (int count, fd_set* in, fd_set* out, fd_set* bad, timeval* time), (count, in, out, bad, time),
      SYS_select, count, in, out)
NOTED(int, epoll_wait, (int queue, epoll_event* events, int count, int time), (queue, events, count, time),
      SYS_epoll_wait, queue, 0, 0, time)
NOTED(ssize_t, read, (int file, void* buffer, size_t size), (file, buffer, size), SYS_read, file)
NOTED(ssize_t, recv, (int socket, void* buffer, size_t size, int flags), (socket, buffer, size, flags),
      SYS_recvfrom, socket)
NOTED(int, accept4, (int socket, sockaddr* peer, socklen_t* size, int flags), (socket, peer, size, flags),
      SYS_accept4, socket)
NOTED(int, system, (const char* command), (command), SYS_wait4, -1)
NOTED(int, sem_wait, (sem_t* semaphore), (semaphore), SYS_futex, 0, FUTEX_PRIVATE_FLAG)
NOTED(int, sem_timedwait, (sem_t* semaphore, const timespec* time), (semaphore, time),
      SYS_futex, 0, FUTEX_PRIVATE_FLAG, 0, time)
// clang-format on

// Only a program that was built with glibc 2.30 or later asks for it, but one that looks for it must not crash.
GLOWPLUG_HOOK int sem_clock_wait(sem_t* semaphore, clockid_t clock, const timespec* time) __asm__("sem_clockwait");
GLOWPLUG_HOOK int sem_clock_wait(sem_t* semaphore, clockid_t clock, const timespec* time) {
  const NotedCall noted(SYS_futex, 0, FUTEX_PRIVATE_FLAG, 0, time);
  if (const auto next = next_definition<sem_clock_wait>("sem_clockwait")) return next(semaphore, clock, time);
  errno = ENOSYS;
  return -1;
}

namespace {

// Signal handlers and children of vfork call these, and must not ask the loader.
__attribute__((constructor)) void find_sleep_functions() {
  next_definition<read>("read");
  next_definition<poll>("poll");
  next_definition<select>("select");
  next_definition<nanosleep>("nanosleep");
}

}  // namespace
}  // namespace glowplug::probe
