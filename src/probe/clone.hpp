#pragma once

#include <sched.h>
#include <sys/syscall.h>

namespace glowplug {

// Runs `work` in a new process that shares this one's memory, and returns its id, or a negative number. Before glibc
// 2.24, clone() wipes the calling thread's id as it does that, after which locks and raise() fail in the caller.
inline pid_t clone_in_this_memory(int (*work)(void*), char* stack_end, long flags) {
#ifdef __x86_64__
  long result = SYS_clone;
  asm volatile(
      "syscall; test %%eax, %%eax; jnz 1f;"
      "xor %%ebp, %%ebp; call *%%rbx; mov %%eax, %%edi; mov %[exit], %%eax; syscall; 1:"
      : "+a"(result)
      : "D"(flags | CLONE_VM), "S"(stack_end), "b"(work), [exit] "i"(SYS_exit)
      : "rcx", "r11", "memory");
  return static_cast<pid_t>(result);
#else
  return ::clone(work, stack_end, static_cast<int>(flags) | CLONE_VM, nullptr);
#endif
}

}  // namespace glowplug
