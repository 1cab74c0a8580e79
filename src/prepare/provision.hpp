#pragma once

#include <set>

#include "plan/request.hpp"
#include "prepare/visitors.hpp"
#include "snapshot/snapshot_file.hpp"

namespace glowplug {

struct Wanted {
  const Request& request;
  const KeeperAddress& keeper;
  protocol::Plan plan;
  bool serves_network = false;
  std::set<std::string> unsuitable;  // snapshots that have failed this command
  int niceness = 0;
  bool is_ahead = false;  // the user has asked for it, and waits
  Strings sources;        // of the user's, from which the plan was read ahead
};

struct Provided {
  Snapshot snapshot;
  bool is_new = false;
  std::optional<Reason> why_in_memory;
};

// Whether building it again would give no other: its guards hold, and no late module may have been cured.
bool is_up_to_date(const Manifest& manifest, const Request& request);

// One that is there already for the same plan, or else a new one: on the disk, or in a keeper's memory if it may not or
// cannot be stored. Of processes that want the same, one builds.
std::variant<Provided, Reason> provide_snapshot(const Wanted& wanted, Visitors& visitors);

// This machine's history of the command, with what others have shared.
History known_history(const Request& request);

// Makes it the first that the command's next run tries. Snapshots in `replaced` are dropped if no other command has
// them.
void adopt_snapshot(const Request& request, const protocol::Use& use, const Strings& replaced);

// Forgets the command, and drops the snapshots that only it has.
void forget_command(const Request& request);

}  // namespace glowplug
