#pragma once

#include <cstdint>

#include "base/environment.hpp"

namespace glowplug {

// How many ranks a launcher has started here, this process among them; 1 without a launcher. If the launcher gives
// only the size of the whole job, that is the answer, since all of it may be here.
std::int64_t ranks_on_this_machine(const Environment& environment);

}  // namespace glowplug
