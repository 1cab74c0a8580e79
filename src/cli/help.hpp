#pragma once

#include "cli/command.hpp"

// The words that --help and the man page share, and the page itself.
namespace glowplug::cli {

constexpr const char* purpose = "Starts PyTorch and other GPU programs at once, and names whatever wait is left.";
constexpr const char* shorthand = "`glowplug python train.py` is short for `glowplug run python train.py`.";

// "glowplug cache [OPTIONS] [ACTION] [FILE]"
std::string usage_of(const Command& command);

// In roff, with the man macros.
std::string man_page(const std::vector<Command>& commands);

}  // namespace glowplug::cli
