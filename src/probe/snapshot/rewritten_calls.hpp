// gVisor rewrites each system call instruction that a process runs into a jump through a table of its own, which it
// maps as [usertrap]. Every process has another table, so a jump that was saved would make some other call.
#pragma once

#include "probe/snapshot/mappings.hpp"

namespace glowplug::snapshot {

enum class Restored { nothing, all, not_all };

// Puts back the instructions that begin in this page of code, from the mapping's file, which is -1 if it has none.
// libc's syscall() is never rewritten, so they stay put while the snapshot is written.
Restored restore_calls(Address page, const Mapping& mapping, Address readable_end, int file);

}  // namespace glowplug::snapshot
