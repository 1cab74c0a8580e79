#pragma once

#include "protocol/protocol.hpp"

namespace glowplug {

struct RunOutcome {
  RunRecord run;
  int wait_status = 0;
  bool was_wrapped = false;  // the command was a script that may have come back to glowplug
};

inline RunRecord plain_because(Reason why) {
  return {.reasons = {std::move(why)}};
}

}  // namespace glowplug
