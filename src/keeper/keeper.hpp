#pragma once

namespace glowplug {

// The background process that owns templates and spares, answers clients and learns from their runs. It has one
// thread and never waits on a Python or a driver. It leaves when it holds nothing and no run needs it.
int run_keeper();

}  // namespace glowplug
