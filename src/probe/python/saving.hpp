#pragma once

namespace glowplug::probe {

// The file that holds what this process is to do.
void keep_order(int fd);

enum class ResumeTrouble { address_is_taken, other };
// Returns only if the process stays as it is. Otherwise the saved one goes on from the agent's call of save().
ResumeTrouble try_to_resume(int snapshot, int library, int order, int count, char** arguments);

}  // namespace glowplug::probe
