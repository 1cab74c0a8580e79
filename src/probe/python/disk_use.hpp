#pragma once

#include <string_view>

// Journals the files that a run reads and, for an ordinary process, the parts of its libraries that it touches.
namespace glowplug::probe {

// `path` must be followed by a zero.
void notice_reading(std::string_view path, bool is_opened);

}  // namespace glowplug::probe
