#pragma once

#include <optional>

#include "base/environment.hpp"
#include "host/remedies.hpp"
#include "trace/result.hpp"

namespace glowplug::trace {

// A driver that takes longer than this to start, in one process, has a problem.
constexpr double slow_driver_start_s = 2;

constexpr double heavy_import_s = 1;

// Facts about the machine that decide which fix suits a measured wait.
struct Surroundings {
  Environment environment;
  bool command_is_python = false;  // and not a script or a launcher that starts it
  bool is_for_doctor = false;
  Strings left_out_by_run;  // packages
  bool is_root = false;
  std::string host_name;
  std::string host_address;
  CachePlace spare_place;
  CachePlace font_cache;
  CachePlace extension_folder;              // of the longest build
  std::map<std::string, Strings> switches;  // by the package whose import waited for the network
  std::vector<JitCacheFault> jit_cache_faults;
  std::optional<bool> is_persistent;  // unknown if the driver did not say
  std::optional<std::string> slow_filesystem;
  std::uint64_t slowest_file_bytes = 0;
  Strings large_slow_libraries;  // those of the run on the disk that it waited for most
  bool bytecode_was_saved = false;
  bool install_is_writable = false;
};

// Looks only into what the result gives cause to.
Surroundings surroundings_of(const Result& result, const Environment& environment);

}  // namespace glowplug::trace
