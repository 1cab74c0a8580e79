#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

// Getting one of glowplug's libraries into a program by way of LD_PRELOAD.
namespace glowplug {

// A lasting file, so that a process which outlives us can still start others without a complaint from the loader.
// Nothing if no folder can hold a library.
std::optional<fs::path> stored_library(std::string_view name, std::string_view bytes, const Environment& environment);

// Last, since some libraries insist on being first.
void preload(Environment& environment, const std::string& library);

}  // namespace glowplug
