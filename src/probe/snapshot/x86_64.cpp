#include <cstdlib>
#include <string_view>
#include <utility>

#include "probe/snapshot/machine.hpp"

#if defined(__x86_64__) && defined(__LP64__)

extern "C" {
__attribute__((visibility("hidden"))) void* glowplug_suspend(void (*)(void*, std::uint64_t), void*);
__attribute__((visibility("hidden"))) extern const char glowplug_runner[], glowplug_runner_end[];
}

// The runner's second half pops what glowplug_suspend pushed, and so returns from it.
asm(R"(
  .pushsection .text.glowplug_suspend, "ax", @progbits
  .globl glowplug_suspend
  .hidden glowplug_suspend
  .type glowplug_suspend, @function
glowplug_suspend:
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  push %r15
  push $0
  stmxcsr (%rsp)
  fnstcw 4(%rsp)
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rsp, %rsi
  call *%rax
  ud2
  .size glowplug_suspend, . - glowplug_suspend
  .popsection

  .pushsection .rodata.glowplug_runner, "a", @progbits
  .globl glowplug_runner, glowplug_runner_end
  .hidden glowplug_runner, glowplug_runner_end
glowplug_runner:         # (first call, end of calls, stack pointer, message)
  mov %rdi, %rbx
  mov %rsi, %rbp
  mov %rdx, %rsp
  mov %rcx, %r12
1:
  mov (%rbx), %rax
  mov 8(%rbx), %rdi
  mov 16(%rbx), %rsi
  mov 24(%rbx), %rdx
  mov 32(%rbx), %r10
  mov 40(%rbx), %r8
  syscall
  cmp $-4096, %rax
  ja 2f
  add $48, %rbx
  cmp %rbp, %rbx
  jb 1b

  mov %r12, %rax
  ldmxcsr (%rsp)
  fldcw 4(%rsp)
  pop %rcx
  pop %r15
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  ret
2:
  mov $1, %eax           # write
  mov $2, %edi
  lea 3f(%rip), %rsi
  mov $(4f - 3f), %edx
  syscall
  mov $231, %eax         # exit_group
  mov $127, %edi
  syscall
3:
  .ascii "glowplug: the kernel refused a step in resuming a snapshot; run `glowplug cache clear`\n"
4:
glowplug_runner_end:
  .popsection
)");

namespace glowplug::snapshot {
namespace {

static_assert(sizeof(Call) == 48);

// For arch_prctl. Old headers lack most.
constexpr int set_fs = 0x1002;
constexpr int get_permissions = 0x1022;
constexpr int request_permission = 0x1023;
constexpr int amx_tile_data = 18;

template <typename Operand>
Address emit(Address place, std::string_view opcode, Operand operand) {
  std::memcpy(at(place), opcode.data(), opcode.size());
  std::memcpy(at(place + opcode.size()), &operand, sizeof operand);
  return place + opcode.size() + sizeof operand;
}

}  // namespace

const std::uint32_t rseq_signature = 0x53053053;
const long rseq_call = 334;

bool is_supported_machine() {
  Address shadow_stack = 0;
  asm volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack));  // rdsspq %rax: does nothing without one
  return shadow_stack == 0;
}

void* suspend(void (*work)(void*, Address), void* data) {
  return glowplug_suspend(work, data);
}

Address thread_pointer() {
  Address pointer;
  asm("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

std::uint64_t cpu_permissions() {
  std::uint64_t permitted = 0;
  kernel(SYS_arch_prctl, get_permissions, &permitted);
  return permitted & (1U << amx_tile_data);
}

bool request_cpu_permissions(std::uint64_t permissions) {
  return permissions == 0 || kernel(SYS_arch_prctl, request_permission, amx_tile_data) == 0;
}

Call call_to_set_thread_pointer(Address pointer) {
  return {SYS_arch_prctl, {set_fs, pointer}};
}

std::span<const char> script_runner() {
  return {glowplug_runner, glowplug_runner_end};
}

void run_script(Address runner, std::span<const Call> calls, Address stack_pointer, void* message) {
  using Runner = void (*)(const Call*, const Call*, Address, void*);
  reinterpret_cast<Runner>(runner)(calls.data(), calls.data() + calls.size(), stack_pointer, message);
  __builtin_unreachable();
}

// `mov $number, %eax; syscall` has become `jmp *0x6....`
bool is_rewritten_call(Address place) {
  return std::memcmp(at(place), "\xff\x24\x25", 3) == 0 && std::memcmp(at(place + 5), "\x06\x00", 2) == 0;
}

void write_near_jump(Address place, Address target) {
  emit(place, "\xe9", static_cast<std::int32_t>(target - place - near_jump_bytes));  // jmp
}

void write_far_jump(Address place, Address target) {
  place = emit(place, "\x48\xb8", target);  // movabs $target, %rax
  emit(place, "\xff", '\xe0');              // jmp *%rax
}

void write_system_call(Address place, const char* name) {
  static constexpr std::pair<std::string_view, std::int32_t> calls[] = {{"clock_gettime", SYS_clock_gettime},
                                                                        {"clock_getres", SYS_clock_getres},
                                                                        {"gettimeofday", SYS_gettimeofday},
                                                                        {"time", SYS_time},
                                                                        {"getcpu", SYS_getcpu},
                                                                        {"getrandom", 318}};
  for (const auto& [known, number] : calls) {
    if (known != name) continue;
    emit(emit(place, "\xb8", number), "\x0f\x05", '\xc3');  // mov $number, %eax; syscall; ret
    return;
  }
  emit(emit(place, "\x48\xc7\xc0", std::int32_t{-ENOSYS}), "", '\xc3');  // mov $-ENOSYS, %rax; ret
}

}  // namespace glowplug::snapshot

#else

namespace glowplug::snapshot {

const std::uint32_t rseq_signature = 0;
const long rseq_call = -1;

bool is_supported_machine() {
  return false;
}

// save() and resume() ask first, so none of these is reached.
void* suspend(void (*)(void*, Address), void*) {
  std::abort();
}
Address thread_pointer() {
  std::abort();
}
std::uint64_t cpu_permissions() {
  std::abort();
}
bool request_cpu_permissions(std::uint64_t) {
  std::abort();
}
Call call_to_set_thread_pointer(Address) {
  std::abort();
}
std::span<const char> script_runner() {
  std::abort();
}
void run_script(Address, std::span<const Call>, Address, void*) {
  std::abort();
}
bool is_rewritten_call(Address) {
  std::abort();
}
void write_near_jump(Address, Address) {
  std::abort();
}
void write_far_jump(Address, Address) {
  std::abort();
}
void write_system_call(Address, const char*) {
  std::abort();
}

}  // namespace glowplug::snapshot

#endif
