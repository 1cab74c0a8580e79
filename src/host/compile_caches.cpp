#include "host/compile_caches.hpp"

#include "base/error.hpp"
#include "host/cache_place.hpp"
#include "host/state_folders.hpp"

namespace glowplug {

void keep_compile_caches_local(Environment& environment) {
  const auto keep_local = [&](const CacheInHome& cache, const char* name) {
    const fs::path home = environment.text("HOME");
    if (environment.get(cache.variable) || home.empty()) return;
    const CachePlace usual = examine_cache_place(home / cache.subfolder);
    if (!usual.is_writable || usual.remote)
      environment.set(cache.variable, private_subfolder(cache_folder(environment), name).string());
  };
  try {
    if (!environment.get(triton_home_variable)) keep_local(triton_cache, "triton");
    keep_local(cupy_cache, "cupy");
  } catch (const Error&) {
    return;  // no worse than without us
  }
}

}  // namespace glowplug
