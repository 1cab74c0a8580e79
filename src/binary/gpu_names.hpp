#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace glowplug {

// The capability (86) of a GPU as people name it: sm_86, 86, 8.6, A40, "NVIDIA GeForce RTX 3090", "A100-SXM4-80GB",
// Ampere. Throws for a name that is unknown or that stands for several capabilities.
int parse_gpu(std::string_view text);

// Only the forms that give the number: sm_86, compute_86, 86, 8.6, 8.6+PTX.
std::optional<int> parse_capability(std::string_view text);

// "Ampere"; empty if unknown.
std::string generation_of(int capability);

}  // namespace glowplug
