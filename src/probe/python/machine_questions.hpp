#pragma once

#include "probe/protocol.hpp"

namespace glowplug::probe {

void on_asking_machine(protocol::Fact fact, const void* caller);

// Its path; empty for Python itself.
const char* library_at(const void* caller);

}  // namespace glowplug::probe
