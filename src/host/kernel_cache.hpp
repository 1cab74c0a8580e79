#pragma once

#include <map>

#include "host/jit_cache.hpp"

// The driver's JIT cache: a file named "index", and one file for each compiled image, at X/Y/HASH.
// The driver finds an entry by its name, whether or not the index lists it; the index serves eviction.
namespace glowplug {

struct KernelCache {
  fs::path folder;
  fs::path usual_folder;  // where bare programs look now
  std::string why_moved;  // "is on nfs", if those two differ
};

// The user's own choice, or else the usual place if it is local and writable, or else a folder in glowplug's cache.
// Nothing is created.
KernelCache choose_kernel_cache(const Environment& environment);

// Creates the folder and, if the cache has moved, copies what the usual place holds. Throws if it is not writable.
void prepare_kernel_cache(const KernelCache& cache, const Environment& environment);

// True of "index" and of "X/Y/HASH", and so of nothing that could lead out of the folder.
bool is_kernel_file_name(std::string_view name);
// Sorted, with the index last.
Strings kernel_file_names(const fs::path& folder);
// Does nothing, and returns false, if the file is there already.
bool add_kernel_file(const fs::path& folder, const std::string& name, std::string_view content);

// Measures the cache and keeps the result, since `run` has no time to walk it.
void note_size(const KernelCache& cache, const Environment& environment);

// What bare programs must set, or unset, to use the cache at the size that was last noted.
std::map<std::string, std::optional<std::string>> variables_for(const KernelCache& cache,
                                                                const Environment& environment);

// Whether there is a driver's device, or a driver on LD_LIBRARY_PATH. It costs a few system calls.
bool may_have_gpu(const Environment& environment);

// Sets those variables, but leaves off a cache that the user has switched off. Any trouble leaves all as it was.
void provide_kernel_cache(Environment& environment);

}  // namespace glowplug
