#include "client/start_watch.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "binary/elf.hpp"
#include "binary/registered_code.hpp"
#include "host/kernel_cache.hpp"
#include "host/ld_preload.hpp"
#include "probe/trace/jit_help.hpp"

extern "C" const char glowplug_stall_probe[], glowplug_stall_probe_end[];

namespace glowplug {
namespace {

// The loader ignores LD_PRELOAD for such a program, and our variable would stay in sight.
bool gains_privileges(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) != 0 || (status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
         ::getxattr(path.c_str(), "security.capability", nullptr, 0) >= 0;
}

bool is_named_like(const Strings& libraries, const Strings& starts) {
  return std::ranges::any_of(libraries, [&](const auto& name) {
    return std::ranges::any_of(starts, [&](const auto& start) { return name.starts_with(start); });
  });
}

}  // namespace

void add_start_watch(Environment& environment) {
  const bool may_compile = may_have_gpu(environment);
  if (!may_compile && ::isatty(STDERR_FILENO) == 0) return;
  const auto stored = stored_library("stall", {glowplug_stall_probe, glowplug_stall_probe_end}, environment);
  if (!stored) return;
  preload(environment, *stored);
  if (may_compile) environment.set(protocol::jit_helper_variable, link_target("/proc/self/exe"));
}

bool is_native_cuda_program(const std::string& path, const Environment& environment) {
  if (!may_have_gpu(environment) || gains_privileges(path)) return false;
  try {
    FileSource source(path);
    const Linkage linkage = read_linkage(source);
    // A sanitizer's runtime refuses to come after another library.
    if (linkage.machine != elf_machine::host || !is_named_like(linkage.needed, {"libc.so.6"}) ||
        is_named_like(linkage.needed, {"libasan", "libtsan", "libhwasan", "libclang_rt"})) {
      return false;
    }
    return registers_gpu_code(source) ||
           is_named_like(linkage.needed, {"libcuda", "libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver",
                                          "libcusparse", "libnpp", "libnvinfer", "libtorch"});
  } catch (const Error&) {
    return false;
  }
}

}  // namespace glowplug
