#pragma once

#include "protocol/protocol.hpp"

namespace glowplug {

// Names a command's profile and history. Of the arguments, only those that decide which of the user's code a tool such
// as pytest or torchrun runs are part of it: another choice is another program.
std::string command_id(const Invocation& invocation);

// For a Python that the command `parent` starts. multiprocessing's differ only in the arguments in their code.
std::string child_command_id(const Invocation& invocation, const std::string& parent);

// What to call the command in `status` and `why`. It has no argument, and no code.
std::string title_of(const Invocation& invocation);

}  // namespace glowplug
