#pragma once

#include <string>

namespace glowplug {

// A random name for a digest of something that may be secret. It is safe to store, where the digest would let a reader
// test guesses. The pairs are held in memory only, so the name lasts until a reboot at most. Empty if they cannot be.
std::string alias_of(const std::string& digest);

}  // namespace glowplug
