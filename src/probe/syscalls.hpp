#pragma once

// Numbers of system calls that are newer than the oldest supported headers. Callers cope with ENOSYS.
namespace glowplug::syscalls {

#ifdef __x86_64__
constexpr long memfd_create = 319;
#else
constexpr long memfd_create = 279;
#endif
constexpr long pidfd_open = 434;

}  // namespace glowplug::syscalls
