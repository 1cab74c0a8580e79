// dlopen and dlsym look at their return address to learn who is asking: whose RUNPATH to search, what $ORIGIN and
// RTLD_NEXT mean. A plain wrapper would make the probe the asker, and programs would no longer find their libraries.
// So the real functions are entered with a return address that lies in the true caller: that of a `ret` instruction,
// which leads straight back here.
#include "probe/trace/loader_hooks.hpp"

#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/trace/call_rules.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/import_patching.hpp"
#include "probe/trace/observer.hpp"
#include "probe/trace/wrappers.hpp"

extern "C" __attribute__((visibility("hidden"))) void* glowplug_call_through(const void* first, std::uintptr_t second,
                                                                             void* function, const void* way_back);
__asm__(R"(
  .pushsection .text
  .globl glowplug_call_through
  .hidden glowplug_call_through
glowplug_call_through:
  lea 1f(%rip), %rax
  push %rax
  push %rcx
  jmp *%rdx
1:
  ret
  .popsection
)");

namespace glowplug::probe {
namespace {

bool has_started = false;
GLOWPLUG_PER_THREAD int loads_under_way = 0;

void* (*dlsym_itself())(void*, const char*) {
  static void* function = nullptr;
  if (function == nullptr) function = ::dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return reinterpret_cast<void* (*)(void*, const char*)>(function);
}

// The `ret` of _fini. It has no unwinding information, so a backtrace stops there instead of going astray.
const void* return_instruction_near(const void* caller) {
  const LoadedObject object = LoadedObject::at(caller);
  const auto* code = object.dynamic_table<unsigned char>(DT_FINI);
  constexpr unsigned char ret = 0xc3;
  for (int offset = 0; code != nullptr && offset < 32 && object.is_code(code + offset); ++offset) {
    if (code[offset] == ret) return code + offset;
  }
  return nullptr;
}

__attribute__((noinline)) void* observed_dlopen(const char* file, int mode, const void* way_back) {
  Step step{.event = Event::library, .name = file};
  {
    const KeepErrno kept;
    began(step);
  }
  ++loads_under_way;
  void* handle =
      way_back == nullptr
          ? real_dlopen(file, mode)
          : glowplug_call_through(file, mode, reinterpret_cast<void*>(next_definition<::dlopen>("dlopen")), way_back);
  --loads_under_way;
  const KeepErrno kept;
  // After a failure nothing may touch the loader, or the program's dlerror() would have nothing to say.
  if (handle != nullptr && has_started && loads_under_way == 0) patch_new_objects();
  ended(step);
  return handle;
}

}  // namespace

void* real_dlsym(void* handle, const char* name) {
  void* volatile found = dlsym_itself()(handle, name);  // volatile, so that this is no jump and the asker is the probe
  return found;
}

void* real_dlopen(const char* file, int mode) {
  return next_definition<::dlopen>("dlopen")(file, mode);
}

void start_watching_the_loader() {
  next_definition<::dlopen>("dlopen");
  if (!is_observing()) return;
  patch_new_objects();
  has_started = true;
}

// In both hooks the last call is compiled as a jump, which keeps the caller's return address.

GLOWPLUG_HOOK void* dlopen(const char* file, int mode) noexcept {
  if (file != nullptr && (mode & RTLD_NOLOAD) == 0 && is_observing()) {
    const bool is_plain_path = std::strchr(file, '/') != nullptr && std::strchr(file, '$') == nullptr;
    const void* way_back = is_plain_path ? nullptr : return_instruction_near(__builtin_return_address(0));
    if (is_plain_path || way_back != nullptr) return observed_dlopen(file, mode, way_back);
  }
  return next_definition<::dlopen>("dlopen")(file, mode);
}

GLOWPLUG_HOOK void* dlsym(void* handle, const char* name) noexcept {
  if (handle != RTLD_NEXT && rule_for(name) != nullptr && is_observing()) {
    if (handle != RTLD_DEFAULT) return wrapper_for(name, real_dlsym(handle, name));
    if (const void* way_back = return_instruction_near(__builtin_return_address(0))) {
      return wrapper_for(name, glowplug_call_through(handle, reinterpret_cast<std::uintptr_t>(name),
                                                     reinterpret_cast<void*>(dlsym_itself()), way_back));
    }
  }
  return dlsym_itself()(handle, name);
}

}  // namespace glowplug::probe
