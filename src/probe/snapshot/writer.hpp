// Writes this process's memory. It runs in a fork with one thread, and must change nothing that it saves: no malloc,
// no stdio, and no locks.
#pragma once

#include "probe/snapshot/loader_state.hpp"
#include "probe/snapshot/memory.hpp"
#include "probe/snapshot/snapshot.hpp"

namespace glowplug::snapshot {

constexpr std::size_t writer_scratch_bytes = 40 << 20;

// `scratch` lies in a mapping of its own, which is left out. The failure's path points into it.
Failure write_snapshot(int file, Address stack_pointer, const LoaderState& loader, Arena scratch);

}  // namespace glowplug::snapshot
