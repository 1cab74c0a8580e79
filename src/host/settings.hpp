#pragma once

#include "base/environment.hpp"
#include "protocol/protocol.hpp"

namespace glowplug {

enum class Wish { never, automatic, always };

struct Settings {
  Ceiling ceiling;
  Wish spares = Wish::automatic;
  Wish snapshots = Wish::automatic;
  double spare_idle_s = 600;
  double template_idle_s = 1800;
  // After a run this long, no spare is made: seconds don't matter to it.
  double long_run_s = 1800;
  double max_templates = 4;
  double max_template_memory_mib = 0;  // a quarter of the machine's, by default
  double max_snapshot_disk_mib = 4096;
  double max_remote_snapshot_mib = 1024;  // quotas there are small; the setting above decides once it is given
  // Names in the file that this version does not know. A later version may have put them there.
  Strings unknown;
};

// The TOML text of the user's file, and of the administrator's, which holds ceilings.
struct SettingsFiles {
  std::string path;
  std::string text;
  std::string administrators_text;
};

// GLOWPLUG_* variables outrank the user's file. Throws for a value that makes no sense, naming where it stands.
Settings combine_settings(const SettingsFiles& files, const Environment& environment, std::optional<Level> flag);
Settings load_settings(const Environment& environment, std::optional<Level> flag);

}  // namespace glowplug
