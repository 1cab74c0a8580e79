#pragma once

namespace glowplug::probe {

// For a process that is ending. C++ and Fortran keep output in buffers of their own, which fflush does not reach.
void close_language_runtimes();

}  // namespace glowplug::probe
