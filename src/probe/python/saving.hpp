#pragma once

namespace glowplug::probe {

// The file that holds what this process is to do.
// From the variables and descriptors of a process that has just been started or resumed.
void hide_probe(int library_fd);
void keep_order(int fd);

enum class ResumeTrouble { address_is_taken, other };
// Returns only if the process stays as it is. Otherwise the saved one goes on from the agent's call of save().
ResumeTrouble try_to_resume(int snapshot, int library, int order, int count, char** arguments);

}  // namespace glowplug::probe
