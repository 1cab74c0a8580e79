#pragma once

#include <set>

#include "prepare/study.hpp"
#include "snapshot/store.hpp"

namespace glowplug {

struct Choice {
  std::optional<Snapshot> snapshot;
  protocol::Use use;  // of it; without a snapshot, the name of the one that `why_not` is about
  Reason why_not;
  bool wants_footprint = false;
};

// The first of the command's snapshots whose guards hold; or, failing that, another command's that fits.
Choice choose_snapshot(const WatchedRun& run, const std::set<std::string>& tried);

// The command's newest, for which there may be a spare. Its files are yet to be checked.
Choice newest_snapshot(const WatchedRun& run);

}  // namespace glowplug
