// MADV_DONTNEED turns anonymous memory to zeros, and allocators such as jemalloc count on that for calloc. But most of
// a resumed process's anonymous memory is a private mapping of the snapshot, which would go back to what was saved.
// So this library has its own madvise, which puts real anonymous memory in the place of such pages.
#pragma once

#include "probe/snapshot/tables.hpp"

namespace glowplug::snapshot {

// `tables` is a lasting mapping of the snapshot.
void zero_discarded_pages_of(Tables tables);

}  // namespace glowplug::snapshot
