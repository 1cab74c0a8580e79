#pragma once

#include <map>

#include "base/clock.hpp"
#include "snapshot/snapshot_file.hpp"

namespace glowplug {

// The snapshots that a keeper holds in memory.
class Templates {
 public:
  void hold(const protocol::HoldTemplate& order, Fd file);
  // Its descriptor, or -1. It stays for another idle time.
  int lend(const protocol::WantTemplate& order);
  void release(const std::string& name) { held_.erase(name); }
  void release_all() { held_.clear(); }
  void expire();

  [[nodiscard]] bool is_empty() const { return held_.empty(); }
  [[nodiscard]] std::vector<protocol::Resident> residents() const;

 private:
  struct Held {
    Snapshot snapshot;
    Instant last_used;
    Instant expires;
  };
  std::map<std::string, Held> held_;
};

}  // namespace glowplug
