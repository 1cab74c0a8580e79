#pragma once

#include <vector>

#include "base/text.hpp"
#include "host/jit_cache.hpp"

// Faults in this machine's settings that both `trace` and `doctor` report, and their cures as whole lines of shell.
namespace glowplug {

// A comment, whatever the text holds.
std::string advice(std::string_view text);

// What stands in for reloading the driver's modules.
std::string restart_wsl_driver();

// The best folder to which a cache could be moved.
CachePlace find_spare_place(const Environment& environment);
// Points the variable at a folder of this name in the spare place.
std::string move_cache(const CachePlace& spare, std::string_view variable, std::string_view name);
// Lets Python keep the bytecode of a read-only install.
std::string move_bytecode(const CachePlace& spare);

// Of a larger library, `glowplug warm` fetches only what the loader reads.
constexpr int large_library_mib = 4;
// Reads all of each file that `lister` prints, with a NUL after each name.
std::string read_libraries_whole(std::string_view lister);

// The variable that makes the driver do so; empty if none does.
std::string forces_jit(const Environment& environment);
std::string forces_eager_loading(const Environment& environment);
constexpr const char* stop_forcing_jit = "unset CUDA_FORCE_PTX_JIT CUDA_FORCE_JIT\n";

// What keeps the driver from remembering the PTX that it has compiled.
struct JitCacheFault {
  enum class Kind { disabled, small, unwritable, remote };
  Kind kind;
  std::string clause;  // "its cache is too small"
  std::string cure;
};
std::vector<JitCacheFault> faults_of(const JitCache& cache, std::uint64_t used_bytes, std::uint64_t ptx_bytes,
                                     const CachePlace& spare);

// Mends the cache, then has `glowplug warm` fill it. `targets` are warm's arguments, quoted.
std::string compile_ptx_once(const std::vector<JitCacheFault>& faults, std::string_view targets);

}  // namespace glowplug
