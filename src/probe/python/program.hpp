#pragma once

#include "probe/python/python_api.hpp"

namespace glowplug::probe {

// Waits for the client's word, runs the user's program as Python's own main would, and ends the process.
// `launch` is the agent's Launch tuple.
[[noreturn]] void run_program(PyObject* launch);

}  // namespace glowplug::probe
