#pragma once

#include <cstdint>

// The driver compiles a library's PTX one image after another. Once it has been seen to compile one, the thread that
// asked for it waits while a helper has the rest compiled on all cores, and then finds them in the driver's cache.
// So a program that compiles nothing pays nothing, and the helper has left the GPU before the thread goes on.
namespace glowplug::protocol {

// glowplug's path. The probe removes it before the program can look.
constexpr const char* jit_helper_variable = "GLOWPLUG_PROBE_HELPER";
// The helper's argv[0]. Then come the library, the device's ordinal and capability, the driver's CUDA version, and how
// many milliseconds and driver calls the program has spent on compiling for that library.
constexpr const char* jit_helper_title = "glowplug: compiling PTX";
// The helper's exit status if it may be worth asking again, once the program has compiled more.
constexpr int not_worth_it_yet = 75;

}  // namespace glowplug::protocol

namespace glowplug::probe {

struct Step;

void enable_jit_help(const char* glowplug);
// Told of each step that has ended. Returns how long it has kept the thread waiting.
std::uint64_t help_with_jit(const Step& step, std::uint64_t elapsed_ns);

}  // namespace glowplug::probe
