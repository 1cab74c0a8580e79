#pragma once

#include "probe/snapshot/loader_state.hpp"
#include "probe/snapshot/snapshot.hpp"
#include "probe/snapshot/start_state.hpp"
#include "probe/snapshot/tables.hpp"

namespace glowplug::snapshot {

// The message from resume() to the save() that it returns from. All that it points to stays mapped.
struct Arrival {
  NewStart start;
  std::span<const Renumbering> renumberings;
  Tables tables;
  Range script;  // to be unmapped
};

}  // namespace glowplug::snapshot
