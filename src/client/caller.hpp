#pragma once

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

// What this process has from its caller, and would have passed on by exec.
namespace glowplug {

// Call it before anything is opened. It also plugs 0 to 2, if they are closed, so that nothing of ours lands there.
std::vector<int> inherited_descriptors();

// Why a process in this position can only be an ordinary one; and why it cannot wait in a spare's place.
std::optional<Reason> why_caller_must_run_plainly();
std::optional<Reason> why_caller_cannot_stand_in(const std::vector<int>& inherited);

// Adds the variables, the folder and the terminal.
void add_surroundings(Invocation& invocation, const Environment& environment);
void add_signal_settings(protocol::Launch& launch);
// Adds the umask, the soft limits and so on.
void add_inherited_settings(protocol::HandOver& call);

}  // namespace glowplug
