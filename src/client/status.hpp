#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"
#include "host/hold.hpp"
#include "protocol/protocol.hpp"

// What `status` and `why` show.
namespace glowplug {

struct StoredSnapshot {
  fs::path path;
  double size_mib = 0;
  Manifest manifest;
  Strings commands;
};

struct HeldResident {
  protocol::Resident resident;
  Strings commands;
};

struct Status {
  std::vector<StoredSnapshot> snapshots;
  std::vector<HeldResident> residents;
  protocol::Tally tally;
  std::optional<Hold> hold;
};

Status current_status(const Environment& environment);

struct Explanation {
  std::string title;
  std::optional<RunRecord> run;  // nothing if there has been none
  bool is_prepared = false;      // for its next run
};

// The last run of the command or, with none given, the last of all.
Explanation explain_last_run(const Strings& command);

}  // namespace glowplug
