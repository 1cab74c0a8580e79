// The vDSO is the kernel's library for clocks. It lies elsewhere in each process and differs between kernels, yet libc
// and other libraries keep the addresses of its functions. So a copy of the saved one goes where it was, and each of
// its functions becomes a jump to this kernel's, or a system call.
#pragma once

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

// `copy` is writable, and may be moved afterwards. `current` is 0 if this kernel has no vDSO.
bool redirect_vdso(Range copy, Address current);

}  // namespace glowplug::snapshot
