// Most of a resumed process's anonymous memory is a private mapping of the snapshot, and two calls can tell.
// MADV_DONTNEED would bring back what was saved, where allocators such as jemalloc count on zeros. mremap would grow a
// mapping into the rest of the file, and past its end. So this library has its own madvise and mremap, which put real
// anonymous memory in the place of such pages.
#pragma once

#include "probe/snapshot/tables.hpp"

namespace glowplug::snapshot {

// `tables` is a lasting mapping of the snapshot.
void keep_anonymous_behaviour(Tables tables);

}  // namespace glowplug::snapshot
