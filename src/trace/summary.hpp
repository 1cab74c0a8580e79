#pragma once

#include "trace/result.hpp"

namespace glowplug::trace {

// A phase, or all the program's phases at one line.
struct Part {
  Phase phase;  // the longest of them, with the seconds of all
  std::vector<std::size_t> phases;
};

// The longest first.
std::vector<Part> parts_of(const Result& result);

// "4.1 s (60%) in the program: torch.optim.adam.adam (train.py:12); 1.2 s (18%) in import torch (train.py:1)".
std::string longest_parts(const Result& result);

}  // namespace glowplug::trace
