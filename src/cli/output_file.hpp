#pragma once

#include "base/files.hpp"

namespace glowplug::cli {

// Throws if the file is a program or a script, as it is when the FILE after an option has been forgotten.
void refuse_to_replace_program(const std::string& option, const fs::path& path);

}  // namespace glowplug::cli
