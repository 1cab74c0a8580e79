#pragma once

#include <span>
#include <string>
#include <string_view>

#include "trace/result.hpp"

namespace glowplug::trace {

struct KindFacts {
  Kind kind;
  std::string_view id;     // in JSON
  std::string_view label;  // for people
  // A thread that sleeps while others work is taken to wait for the one of highest rank.
  int rank;
};

std::span<const KindFacts> all_kinds();
const KindFacts& facts_of(Kind kind);

// Time inside the driver, which does not return to the program for a signal.
bool is_in_driver(Kind kind);

// "PTX JIT: libfoo.so (train.py:12)".
std::string describe(Kind kind, const std::string& name, const std::string& where);
std::string describe(const Phase& phase);

}  // namespace glowplug::trace
