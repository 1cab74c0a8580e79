#pragma once

#include <cstddef>
#include <functional>

namespace glowplug {

// The cores that this process may run on.
int usable_cores();

// Calls `body` with each index below `count`, in order of start, on up to `threads` threads. Rethrows the first error.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body);

}  // namespace glowplug
