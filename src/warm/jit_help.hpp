#pragma once

#include "warm/warm.hpp"

// Compiles a library's PTX for a program that has begun to do so itself, and waits. See probe/trace/jit_help.hpp.
namespace glowplug::warm {

struct JitStall {
  std::string library;
  int ordinal = 0;
  int capability = 0;
  int cuda_version = 0;
  // What the program has compiled for this library so far.
  double seconds = 0;
  int images = 0;
};

enum class Help { given, not_yet, useless };

Help help_with_jit(const JitStall& stall, const Options& options);

}  // namespace glowplug::warm
