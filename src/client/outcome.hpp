#pragma once

#include "protocol/protocol.hpp"

namespace glowplug {

struct RunOutcome {
  RunRecord run;
  int wait_status = 0;
};

inline RunRecord plain_because(Reason why) {
  return {.reasons = {std::move(why)}};
}

}  // namespace glowplug
