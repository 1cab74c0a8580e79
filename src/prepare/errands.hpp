#pragma once

#include "prepare/visitors.hpp"

// Small jobs for which a Python is started, none of which runs any code of the user's or of a package.
namespace glowplug {

// The folder of the bytecode cache, or "" if there can be none.
std::string bytecode_folder(const Environment& environment);

// On up to `jobs` processes. It returns a letter for each file that was reached: known, compiled or x for left out.
std::string compile_into_cache(const Strings& files, const Invocation& python, int jobs, Visitors& visitors);

// A journal as the statements of the script and of its local modules suggest it.
Events read_program(const Invocation& invocation, Visitors& visitors);

}  // namespace glowplug
