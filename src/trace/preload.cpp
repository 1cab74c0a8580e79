#include "trace/preload.hpp"

#include <fmt/format.h>

#include "host/ld_preload.hpp"

extern "C" const char glowplug_trace_probe[], glowplug_trace_probe_end[];

namespace glowplug::trace {

Fd add_recording_probe(Environment& environment) {
  const std::string_view bytes(glowplug_trace_probe, glowplug_trace_probe_end);
  const auto stored = stored_library("trace", bytes, environment);
  Fd in_memory = stored ? Fd() : memory_file("glowplug-probe", bytes);
  preload(environment, stored ? stored->native() : path_for_others(in_memory));
  return in_memory;
}

std::string path_for_others(const Fd& file) {
  return fmt::format("/proc/{}/fd/{}", link_target("/proc/self"), file.get());
}

}  // namespace glowplug::trace
