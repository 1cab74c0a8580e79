// What depends on the kind of CPU. x86_64.cpp has it; elsewhere `is_supported_machine` is false.
#pragma once

#include <span>

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

// False also under a shadow stack, which would not let a function return into another process's frames.
bool is_supported_machine();

// Pushes the registers that a call must preserve, and calls `work`, which never returns, with the stack pointer.
// A script that ends with that stack pointer makes this function return, with the script's message.
void* suspend(void (*work)(void* data, Address stack_pointer), void* data);

Address thread_pointer();
// Some register sets, such as AMX's, fault until the process has asked for them. Libraries ask only once.
std::uint64_t cpu_permissions();
bool request_cpu_permissions(std::uint64_t permissions);
extern const std::uint32_t rseq_signature;
extern const long rseq_call;

// While one process's memory makes way for another's there is no libc and no stack. So that part is a list of system
// calls, drawn up beforehand, and a few instructions that work through it wherever they are copied to.
struct Call {
  long number;
  std::uint64_t arguments[5];
};
Call call_to_set_thread_pointer(Address pointer);
std::span<const char> script_runner();
// If a call fails, the process says so and exits with status 127.
[[noreturn]] void run_script(Address runner, std::span<const Call> calls, Address stack_pointer, void* message);

// See rewritten_calls.hpp.
constexpr std::size_t rewritten_call_bytes = 7;
bool is_rewritten_call(Address place);

// Code for the stand-in vDSO. A near jump takes at most `near_jump_bytes`; the others at most `thunk_bytes`.
constexpr std::size_t near_jump_bytes = 5;
constexpr std::size_t thunk_bytes = 16;
void write_near_jump(Address place, Address target);
void write_far_jump(Address place, Address target);
// Makes the system call that a vDSO function of this name, such as "time", stands for.
void write_system_call(Address place, const char* name);

}  // namespace glowplug::snapshot
