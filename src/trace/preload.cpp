#include "trace/preload.hpp"

#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "host/state_folders.hpp"

extern "C" const char glowplug_trace_probe[], glowplug_trace_probe_end[];
extern "C" const char glowplug_stall_probe[], glowplug_stall_probe_end[];

namespace glowplug::trace {
namespace {

// A lasting file, so that a process which outlives us can still start others without a complaint from the loader.
std::optional<fs::path> stored_library(std::string_view name, std::string_view bytes, const Environment& environment) {
  for (const auto folder_for : {cache_folder, runtime_folder}) {
    try {
      const fs::path folder = folder_for(environment);
      if (folder.native().find_first_of(" :$") != std::string::npos) continue;  // LD_PRELOAD has no quoting
      fs::path path = private_subfolder(folder, "probes") / fmt::format("{}-{}.so", name, digest(bytes));
      struct statvfs mount{};
      if (::statvfs(folder.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0) continue;
      if (try_read_file(path) != bytes) write_file_atomically(path, bytes);
      return path;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next folder may do
    }
  }
  return std::nullopt;
}

// Last, since some libraries insist on being first.
void preload(Environment& environment, const std::string& library) {
  const auto others = environment.get("LD_PRELOAD");
  environment.set("LD_PRELOAD", others ? *others + ":" + library : library);
}

}  // namespace

Fd add_recording_probe(Environment& environment) {
  const std::string_view bytes(glowplug_trace_probe, glowplug_trace_probe_end);
  const auto stored = stored_library("trace", bytes, environment);
  Fd in_memory = stored ? Fd() : memory_file("glowplug-probe", bytes);
  preload(environment, stored ? stored->native() : path_for_others(in_memory));
  return in_memory;
}

void add_stall_notice(Environment& environment) {
  if (::isatty(STDERR_FILENO) == 0) return;
  const auto stored = stored_library("stall", {glowplug_stall_probe, glowplug_stall_probe_end}, environment);
  if (stored) preload(environment, *stored);
}

std::string path_for_others(const Fd& file) {
  return fmt::format("/proc/{}/fd/{}", link_target("/proc/self"), file.get());
}

}  // namespace glowplug::trace
