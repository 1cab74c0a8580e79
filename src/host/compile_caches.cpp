#include "host/compile_caches.hpp"

#include "base/error.hpp"
#include "host/cache_place.hpp"
#include "host/state_folders.hpp"

namespace glowplug {

void keep_compile_caches_local(Environment& environment) {
  const auto keep_local = [&](const char* variable, const char* in_home, const char* name) {
    const fs::path home = environment.text("HOME");
    if (environment.get(variable) || home.empty()) return;
    const CachePlace usual = examine_cache_place(home / in_home);
    if (!usual.is_writable || usual.remote)
      environment.set(variable, private_subfolder(cache_folder(environment), name).string());
  };
  try {
    if (!environment.get("TRITON_HOME")) keep_local("TRITON_CACHE_DIR", ".triton/cache", "triton");
    keep_local("CUPY_CACHE_DIR", ".cupy/kernel_cache", "cupy");
  } catch (const Error&) {
    return;  // no worse than without us
  }
}

}  // namespace glowplug
