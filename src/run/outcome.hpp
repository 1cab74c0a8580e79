#pragma once

#include "host/level.hpp"

namespace glowplug {

struct RunOutcome {
  Level level = Level::plain;
  std::string reason;  // why no higher
  int wait_status = 0;
  bool was_wrapped = false;  // the command was a script that may have come back to glowplug
};

}  // namespace glowplug
