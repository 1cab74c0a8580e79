#pragma once

#include "protocol/protocol.hpp"

// What each reason says to the user.
namespace glowplug {

// A clause that can follow "because".
std::string evidence_of(const Reason& reason);
// A sentence, or "" where there is nothing to do.
std::string fix_of(const Reason& reason);

}  // namespace glowplug
