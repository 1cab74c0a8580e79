#pragma once

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

// What libraries size themselves by, or choose their code by, as they are loaded.
namespace glowplug {

// Each takes a few system calls.
std::string machine_fact(protocol::Fact fact, const Environment& environment);

// "host name", "kind of CPU" and so on.
std::string_view words_for(protocol::Fact fact);

}  // namespace glowplug
