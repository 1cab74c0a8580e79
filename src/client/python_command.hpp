#pragma once

#include <optional>

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

namespace glowplug {

// What a command turns out to be, once "#!" lines are followed.
struct Recognition {
  std::optional<Invocation> python;  // with no surroundings yet
  Reason why_not;
};

// `path` is the file that `command` names.
Recognition recognise(const std::string& path, const Strings& command, const Environment& environment);
// For a file that is known to be CPython.
Recognition parse_python_arguments(const std::string& path, const Strings& command, const Environment& environment);

}  // namespace glowplug
