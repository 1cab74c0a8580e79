// The functions by which a process can be seen from outside, or changes what a restart could not put back.
// Those that open files are in file_hooks.cpp, and those that start programs in follow/starting.cpp.
#include <sys/syscall.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "probe/python/audit.hpp"
#include "probe/python/effects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/interrupting.hpp"
#include "probe/python/machine_questions.hpp"

using namespace glowplug::probe;

// The linker puts this library's code between its header and its dynamic section.
extern "C" __attribute__((visibility("hidden"))) const char code_start[] __asm__("__ehdr_start");
extern "C" __attribute__((visibility("hidden"))) const char code_end[] __asm__("_DYNAMIC");

namespace {

// An allocator is in the middle of its work then, so the agent must not run. It may be calling our madvise or mremap.
bool may_be_for_an_allocator(long system_call, const void* caller) {
  constexpr long of_memory[] = {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mbind};
  return std::ranges::count(of_memory, system_call) > 0 || (caller >= code_start && caller < code_end);
}

bool only_asks(long system_call) {
  constexpr long getrandom = 318;
  constexpr long statx = 332;
  constexpr long harmless[] = {
      SYS_futex,       SYS_gettid,        SYS_getpid,        SYS_getdents64, SYS_sched_getaffinity,
      SYS_sched_yield, SYS_clock_gettime, SYS_get_mempolicy, getrandom,      statx};
  return std::ranges::count(harmless, system_call) > 0;
}

// No server is asked about "localhost".
void on_looking_up(long address, const void* caller) {
  if (address == 0 || std::string_view(reinterpret_cast<const char*>(address)) == "localhost") return;
  audit_native_effect("getaddrinfo", caller);
  before_effect();
}

}  // namespace

#define EFFECT(name) BEFORE(name, audit_native_effect(#name, __builtin_return_address(0)); before_effect())
// Of the process alone, which a builder looks at after each import.
#define CHANGE(name) BEFORE(name, before_effect())
#define EFFECT_ON_INHERITED(name, fd) BEFORE(name, if (is_inherited(fd)) before_effect())

// NOLINTBEGIN(bugprone-reserved-identifier)
// clang-format off
EFFECT(mkdir) EFFECT(mkdirat) EFFECT(rmdir) EFFECT(unlink) EFFECT(unlinkat) EFFECT(remove)
EFFECT(rename) EFFECT(renameat) EFFECT(link) EFFECT(linkat) EFFECT(symlink) EFFECT(symlinkat)
EFFECT(mkfifo) EFFECT(mkfifoat) EFFECT(__xmknod) EFFECT(__xmknodat) EFFECT(mknod) EFFECT(mknodat)
EFFECT(creat) EFFECT(creat64) EFFECT(freopen) EFFECT(freopen64) EFFECT(mkdtemp) EFFECT(tmpfile) EFFECT(tmpfile64)
EFFECT(mkstemp) EFFECT(mkstemp64) EFFECT(mkostemp) EFFECT(mkostemp64) EFFECT(mkstemps) EFFECT(mkstemps64)
EFFECT(truncate) EFFECT(truncate64) EFFECT(ftruncate) EFFECT(ftruncate64)
EFFECT(chmod) EFFECT(fchmod) EFFECT(fchmodat) EFFECT(chown) EFFECT(fchown) EFFECT(lchown) EFFECT(fchownat)
EFFECT(utime) EFFECT(utimes) EFFECT(utimensat) EFFECT(futimens) EFFECT(flock) EFFECT(lockf) EFFECT(lockf64)
EFFECT(setxattr) EFFECT(lsetxattr) EFFECT(fsetxattr) EFFECT(removexattr) EFFECT(lremovexattr) EFFECT(fremovexattr)
EFFECT(writev) EFFECT(pwrite) EFFECT(pwrite64) EFFECT(pwritev) EFFECT(pwritev64)
EFFECT(sendfile) EFFECT(sendfile64) EFFECT(splice) EFFECT(tcsetattr) EFFECT(tcsetpgrp) EFFECT(openlog)

EFFECT(connect) EFFECT(bind) EFFECT(accept) EFFECT(accept4) EFFECT(shutdown)
BEFORE(getaddrinfo, on_looking_up(a, __builtin_return_address(0)))
EFFECT(send) EFFECT(sendto) EFFECT(sendmsg) EFFECT(sendmmsg) EFFECT(recv) EFFECT(recvfrom) EFFECT(recvmsg)
EFFECT(msgget) EFFECT(msgsnd) EFFECT(msgrcv) EFFECT(msgctl) EFFECT(semget) EFFECT(semop) EFFECT(semtimedop)
EFFECT(semctl) EFFECT(shmget) EFFECT(shmat) EFFECT(shmctl) EFFECT(sem_open) EFFECT(shm_open) EFFECT(mq_open)
EFFECT(sem_unlink) EFFECT(shm_unlink) EFFECT(mq_unlink) EFFECT(aio_write) EFFECT(aio_write64)

EFFECT(forkpty) EFFECT(popen) EFFECT(kill) EFFECT(killpg)

CHANGE(pthread_create) CHANGE(raise) CHANGE(abort) CHANGE(_exit) CHANGE(alarm) CHANGE(setitimer)
CHANGE(umask) CHANGE(nice) CHANGE(setpriority) CHANGE(setrlimit) CHANGE(setrlimit64) CHANGE(prlimit64)
CHANGE(setsid) CHANGE(setpgid) CHANGE(setpgrp) CHANGE(sched_setaffinity) CHANGE(sched_setscheduler)
CHANGE(setuid) CHANGE(seteuid) CHANGE(setresuid) CHANGE(setgid) CHANGE(setegid) CHANGE(setresgid) CHANGE(setgroups)
CHANGE(chroot) CHANGE(unshare)

EFFECT_ON_INHERITED(read, a) EFFECT_ON_INHERITED(readv, a) EFFECT_ON_INHERITED(close, a)
EFFECT_ON_INHERITED(dup, a) EFFECT_ON_INHERITED(dup2, b) EFFECT_ON_INHERITED(dup3, b)
    // clang-format on
    // NOLINTEND(bugprone-reserved-identifier)

    // Seven arguments: the number, and up to six for the call.
    INTERPOSED long before_syscall(long, long, long, long, long, long, long) __asm__("syscall");
long before_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (is_watching_effects() && !only_asks(number) && !may_be_for_an_allocator(number, __builtin_return_address(0)))
    before_effect();
  if (number == SYS_sched_getaffinity)
    on_asking_machine(glowplug::protocol::Fact::own_cores, __builtin_return_address(0));
  return NEXT_NAMED(decltype(&before_syscall), "syscall")(number, a, b, c, d, e, f);
}

INTERPOSED pid_t before_fork() __asm__("fork");
pid_t before_fork() {
  audit_native_effect("fork", __builtin_return_address(0));
  before_effect();
  return fork_undisturbed();
}

INTERPOSED long before_write(int, const char*, unsigned long) __asm__("write");
long before_write(int fd, const char* data, unsigned long size) {
  if (fd != 1 && fd != 2) {
    before_effect();
  } else if (before_output(fd, {data, size})) {
    return static_cast<long>(size);
  }
  return NEXT_NAMED(decltype(&before_write), "write")(fd, data, size);
}
