#pragma once

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "probe/python/protocol.hpp"

namespace glowplug {

// A file in memory that holds the Python probe. Throws if this machine would not let a program load it.
Fd make_probe_library();

// Arranges for the next exec of this process to load the probe, and returns the environment to exec with.
Environment with_probe(Environment environment, const Fd& library, protocol::Role role, int number);

// A copy of the descriptor that survives exec, at a number that programs do not expect to have.
int pass_on_privately(int fd);

}  // namespace glowplug
