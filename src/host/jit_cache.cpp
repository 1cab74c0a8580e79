#include "host/jit_cache.hpp"

#include <algorithm>
#include <cstdlib>

namespace glowplug {

bool is_driver_switch_on(const Environment& environment, std::string_view name) {
  return std::strtol(environment.text(name).c_str(), nullptr, 10) == 1;
}

JitCache find_jit_cache(const Environment& environment) {
  fs::path folder = environment.text("CUDA_CACHE_PATH");
  if (const fs::path home = environment.text("HOME"); folder.empty() && !home.empty()) {
    folder = home / ".nv/ComputeCache";
  }
  JitCache cache{.place = examine_cache_place(folder),
                 .is_disabled = is_driver_switch_on(environment, "CUDA_CACHE_DISABLE")};
  // The value is in bytes and knows no units: "4G" is four bytes.
  if (const std::string limit = environment.text("CUDA_CACHE_MAXSIZE"); !limit.empty()) {
    cache.limit_bytes = std::min<std::uint64_t>(std::strtoull(limit.c_str(), nullptr, 10), JitCache::largest_limit);
  }
  return cache;
}

std::uint64_t bytes_in(const JitCache& cache) {
  // The driver's files lie two folders down. Going no deeper bounds the walk if the variable names a home folder.
  constexpr int deepest = 2;
  std::uint64_t total = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(cache.place.folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry.depth() == deepest || entry->path().filename().native().size() > 1) entry.disable_recursion_pending();
    std::error_code not_a_file;
    const auto size = entry.depth() == deepest ? entry->file_size(not_a_file) : 0;
    if (!not_a_file) total += size;
  }
  return total;
}

}  // namespace glowplug
