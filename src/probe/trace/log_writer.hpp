#pragma once

#include <string_view>

#include "probe/trace/log_format.hpp"

// Nothing here allocates or locks, so that it can run between vfork and exec.
namespace glowplug::probe {

// Maps the log that the environment names, on first use. Null if there is none.
Log* shared_log();

// 0 if there is no room.
TextId store_text(std::string_view text);
// Null if there is no room.
Record* new_record();
Record* add_mark(Event event, int pid, std::string_view name = {}, int status = 0, std::uint64_t time = monotonic_ns());

}  // namespace glowplug::probe
