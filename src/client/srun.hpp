#pragma once

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

// srun has its command run on other machines, where the follower may not be. So glowplug goes before that command.
namespace glowplug {

// Where srun's own options end. Nothing if one is unknown, or changes where the command is looked for.
std::optional<std::size_t> place_of_sruns_command(const Strings& words);

// Nothing unless glowplug is sure to be on the nodes, and the command to be found there as it is here.
std::optional<Strings> srun_through_glowplug(const Strings& words, std::optional<Level> level,
                                             const Environment& environment);

}  // namespace glowplug
