#pragma once

#include "prepare/study.hpp"
#include "profile/pack.hpp"

namespace glowplug {

// Whether orphans become this process's children, as they do of a container's process 1.
bool adopts_orphans();

struct Preparer {
  pid_t id;
  fs::path socket;
};

// Leaves a process behind that watches this one, learns from its journal, builds what the next run needs, and ends.
// It holds none of the caller's descriptors, and no wait() of the program's can find it. With a pack, it reads the
// command's files ahead. Throws if there can be none.
Preparer start_preparer(const WatchedRun& run, Journal& journal, Pack* pack);

// Tells the process where its command line lies, so that a preparer can be given a title of its own.
void remember_command_line(int count, char** arguments);

}  // namespace glowplug
