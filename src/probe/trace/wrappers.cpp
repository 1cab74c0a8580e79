#include "probe/trace/wrappers.hpp"

#include <cstring>
#include <new>

#include "probe/loaded_objects.hpp"
#include "probe/trace/call_rules.hpp"
#include "probe/trace/code_owners.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/observer.hpp"

namespace glowplug::probe {

struct alignas(128) Function {
  std::atomic<void*> entry;  // where the stub jumps: glowplug_observe_call, or the target once we have lost interest
  void* target;
  const CallRule* rule;
  std::uint32_t calls;
  std::array<char, 96> name;
};

struct Call {
  std::array<std::uintptr_t, 6> arguments;  // these three are filled in by glowplug_observe_call
  Function* function;
  const void* caller;
  const void* outer_owner;
  Step step;
};

constexpr std::size_t function_count = 4096;
constexpr std::size_t stub_size = 10;
static_assert(sizeof(Function) == 128 && sizeof(Call) <= 160, "the assembly below counts on these");

extern "C" {
__attribute__((used)) std::array<Function, function_count> glowplug_functions;
__attribute__((visibility("hidden"))) extern char glowplug_stubs[];
__attribute__((visibility("hidden"))) extern char glowplug_observe_call[];
}

// One wrapper serves every signature, present and future: it passes on all argument registers and the first 32 words
// of the stack (the longest cuDNN call needs 25), and returns all result registers. Each function gets a stub that
// puts its entry of glowplug_functions in r11. The frame holds, from rsp up: the copied words, 8 vector registers at
// 256, rax at 384, and the Call at 400.
__asm__(R"(
  .pushsection .text
  .globl glowplug_stubs, glowplug_observe_call
  .hidden glowplug_stubs, glowplug_observe_call
glowplug_stubs:
  .set index, 0
  .rept 4096
  lea glowplug_functions + 128 * index(%rip), %r11
  jmp *(%r11)
  .set index, index + 1
  .endr

glowplug_observe_call:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  sub $560, %rsp
  and $-16, %rsp
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movaps %xmm\n, 256 + 16 * \n(%rsp)
  .endr
  mov %rax, 384(%rsp)
  .set place, 400
  .irp name, rdi, rsi, rdx, rcx, r8, r9, r11
  mov %\name, place(%rsp)
  .set place, place + 8
  .endr
  mov 8(%rbp), %rax
  mov %rax, 456(%rsp)
  lea 400(%rsp), %rdi
  call glowplug_before_call

  .set place, 0
  .rept 16
  movups 16 + place(%rbp), %xmm0
  movaps %xmm0, place(%rsp)
  .set place, place + 16
  .endr
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movaps 256 + 16 * \n(%rsp), %xmm\n
  .endr
  mov 384(%rsp), %rax
  .set place, 400
  .irp name, rdi, rsi, rdx, rcx, r8, r9, r11
  mov place(%rsp), %\name
  .set place, place + 8
  .endr
  call *8(%r11)

  mov %rax, 384(%rsp)
  mov %rdx, 392(%rsp)
  movaps %xmm0, 256(%rsp)
  movaps %xmm1, 272(%rsp)
  lea 400(%rsp), %rdi
  mov %eax, %esi
  call glowplug_after_call
  mov 384(%rsp), %rax
  mov 392(%rsp), %rdx
  movaps 256(%rsp), %xmm0
  movaps 272(%rsp), %xmm1
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .popsection
)");

namespace {

GLOWPLUG_PER_THREAD const void* current_owner = nullptr;
// For compilations that the driver hands to a thread of its own.
std::atomic<const void*> latest_owner;

void* stub_for(const char* name, void* target, const CallRule* rule) {
  static std::atomic<std::size_t> used;
  static std::array<std::atomic<std::uint16_t>, 8191> by_target;  // indexes, counted from 1
  auto& known = by_target[reinterpret_cast<std::uintptr_t>(target) % by_target.size()];
  std::size_t number = known;
  if (number != 0 && glowplug_functions[number - 1].target != target) {
    number = std::min(used.load(), function_count);
    while (number != 0 && glowplug_functions[number - 1].target != target) --number;
  }
  if (number == 0 || glowplug_functions[number - 1].rule != rule) {
    // The last quarter is kept for the driver, whose calls matter most.
    if (rule->event == Event::library_setup && used > function_count * 3 / 4) return target;
    number = ++used;
    if (number > function_count) return target;
    Function& function = glowplug_functions[number - 1];
    std::strncpy(function.name.data(), name, function.name.size() - 1);
    function.rule = rule;
    function.entry = glowplug_observe_call;
    function.target = target;
    known = number;
  }
  return glowplug_stubs + (number - 1) * stub_size;
}

void* wrapper_for_function(const char* name, void* target) {
  const CallRule* rule = is_observing() ? rule_for(name) : nullptr;
  // Anybody's function can have such a name.
  if (rule == nullptr || !is_gpu_library(base_name(LoadedObject::at(target).file()))) return target;
  return stub_for(name, target, rule);
}

// Runtimes before CUDA 12 load code through a table that NVIDIA does not document but, for their sake, cannot change.
// It is edited in place because newer runtimes check its address.
void wrap_runtime_table(void** table, const void* identifier) {
  constexpr std::array<unsigned char, 16> runtime_table{0x6b, 0xd5, 0xfb, 0x6c, 0x5b, 0xf4, 0xe7, 0x4a,
                                                        0x89, 0x87, 0xd9, 0x39, 0x12, 0xfd, 0x9d, 0xf9};
  if (table == nullptr || std::memcmp(identifier, runtime_table.data(), runtime_table.size()) != 0) return;
  const LoadedObject driver = LoadedObject::at(table);
  const std::size_t entries = reinterpret_cast<std::size_t>(table[0]) / sizeof(void*);
  for (const std::size_t index : {1, 6, 8}) {
    if (index >= entries || !driver.is_code(table[index])) continue;
    const char* name = index == 8 ? "runtime image load" : "runtime module load";
    driver.overwrite(&table[index], stub_for(name, table[index], rule_for(name)));
  }
}

void describe_load(const Call& call, Step& step) {
  const CallRule& rule = *call.function->rule;
  if (rule.image >= 0) {
    const auto* image = reinterpret_cast<const void*>(call.arguments[rule.image]);
    // Code on the heap was made at run time, or unpacked by the library that we are in.
    if (LoadedObject::at(image)) step.owner = image;
  }
  if (rule.handle < 0) return;
  OwnedCode& code = code_of(call.arguments[rule.handle]);
  if (const void* owner = code.owner) step.owner = owner;
  // Only the first launch of a kernel can load it, but each request for a new handle can.
  const std::uint64_t bit = 1ULL << (reinterpret_cast<std::uintptr_t>(&rule) / sizeof(CallRule) % 64);
  if ((code.used_by.load(std::memory_order_relaxed) & bit) == 0) {
    code.used_by |= bit;
  } else if (rule.made < 0) {
    step.event = Event::driver;
    step.is_routine = true;
  }
}

}  // namespace

extern "C" __attribute__((used)) void glowplug_before_call(Call& call) {
  const KeepErrno kept;
  Function& function = *call.function;
  const Event event = function.rule->event;
  // By then start-up is over, and the driver calls beneath these are still seen.
  constexpr std::uint32_t enough_calls = 2000;
  const bool is_dispensable = event == Event::runtime || event == Event::library_setup;
  if (!is_observing() || (is_dispensable && ++function.calls > enough_calls)) function.entry = function.target;

  call.outer_owner = current_owner;
  Step& step = *new (&call.step) Step{.event = event, .name = function.name.data(), .owner = current_owner};
  step.is_routine = event == Event::driver || event == Event::runtime || event == Event::gpu_wait ||
                    (event == Event::library_setup && function.calls > 1);
  if (event == Event::library_setup && step.owner == nullptr) step.owner = function.target;
  if (event == Event::jit && step.owner == nullptr) step.owner = latest_owner;
  if (event == Event::kernel_load) {
    if (step.owner == nullptr) step.owner = call.caller;
    describe_load(call, step);
    if (!step.is_routine) latest_owner = step.owner;
  }
  current_owner = step.owner;
  began(step);
}

extern "C" __attribute__((used)) void glowplug_after_call(Call& call, int status) {
  const KeepErrno kept;
  const CallRule& rule = *call.function->rule;
  const auto handed_back = [&](int position) -> void*& { return *reinterpret_cast<void**>(call.arguments[position]); };
  current_owner = call.outer_owner;
  if (rule.event == Event::kernel_load && !call.step.is_routine) latest_owner = nullptr;
  // The other libraries have functions that return something else than a status.
  if (rule.event >= Event::driver_init && rule.event <= Event::kernel_load) call.step.status = status;
  constexpr int driver_older_than_runtime = 35;  // the one failure that only the runtime knows of
  if (rule.event == Event::runtime && status == driver_older_than_runtime) call.step.status = status;
  ended(call.step);
  if (status != 0) return;
  if (rule.made >= 0) code_of(reinterpret_cast<std::uintptr_t>(handed_back(rule.made))).owner = call.step.owner;
  if (rule.lookup == Lookup::function) {
    handed_back(1) = wrapper_for_function(reinterpret_cast<const char*>(call.arguments[0]), handed_back(1));
  } else if (rule.lookup == Lookup::table) {
    wrap_runtime_table(static_cast<void**>(handed_back(0)), reinterpret_cast<const void*>(call.arguments[1]));
  }
}

void* wrapper_for(const char* name, void* target) {
  // Data can have such a name too, and can even lie among the code.
  Dl_info place{};
  ElfW(Sym)* symbol = nullptr;
  if (::dladdr1(target, &place, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) == 0) return target;
  if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return target;
  return wrapper_for_function(name, target);
}

}  // namespace glowplug::probe
