#pragma once

namespace glowplug::probe {

// The process is about to open this library with RTLD_GLOBAL. Any thread may call it.
void notice_offer(const char* name);

}  // namespace glowplug::probe
