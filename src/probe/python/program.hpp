#pragma once

#include "probe/python/python_api.hpp"

namespace glowplug::probe {

// Runs the user's program as Python's own main would, and ends the process.
// `launch` is the tuple that the agent's launcher.py made.
[[noreturn]] void run_program(PyObject* launch);

}  // namespace glowplug::probe
