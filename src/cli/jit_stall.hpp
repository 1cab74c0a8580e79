#pragma once

#include "base/text.hpp"

namespace glowplug::cli {

// Serves a program under `run` that is compiling PTX. The arguments are as protocol::jit_helper_title says.
int serve_jit_stall(const Strings& arguments);

}  // namespace glowplug::cli
