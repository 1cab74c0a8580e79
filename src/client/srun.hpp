#pragma once

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

// srun has its command run on other machines, where the follower may not be. So glowplug goes before that command.
namespace glowplug {

// Nothing unless glowplug is sure to be on the nodes, and the command to be found there as it is here.
std::optional<Strings> srun_through_glowplug(const Strings& words, std::optional<Level> level,
                                             const Environment& environment);

}  // namespace glowplug
