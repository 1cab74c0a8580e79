#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace glowplug {

// The capability (86) of a GPU as people name it: sm_86, 86, 8.6, A40, "NVIDIA GeForce RTX 3090", "A100-SXM4-80GB",
// p4d.24xlarge, Hopper. Throws, with the nearest models, for a name that is unknown or ambiguous.
int parse_gpu(std::string_view text);
bool names_a_gpu(std::string_view text);

// The names in a list such as "A40, sm_90", "8.0;8.6", "80 86" or the lines that nvidia-smi prints.
Strings gpus_in(std::string_view list);

// Only the forms that give the number: sm_86, compute_86, 86, 8.6, 8.6+PTX.
std::optional<int> parse_capability(std::string_view text);

}  // namespace glowplug
