#pragma once

#include "host/settings.hpp"
#include "snapshot/shelf.hpp"
#include "snapshot/snapshot_name.hpp"

namespace glowplug {

// The folders in which a run looks for snapshots: glowplug's cache, the home's if that is another, and the one beside
// the Python install. With GLOWPLUG_HOME there is only the first.
class Store {
 public:
  explicit Store(const Invocation& invocation);
  // With the installs of all commands that have a history.
  explicit Store(const Environment& environment);

  [[nodiscard]] const std::vector<Shelf>& shelves() const { return shelves_; }
  // That holds it; or else the cache's.
  [[nodiscard]] const Shelf& shelf_of(const std::string& name) const;
  [[nodiscard]] bool has_shared_home() const;
  // Where a new one should go, the best first. Only one that is built ahead may serve others.
  [[nodiscard]] std::vector<Shelf> shelves_to_fill(bool may_serve_others) const;

  // The most recently used first.
  [[nodiscard]] Strings names() const;
  [[nodiscard]] fs::path path_of(const std::string& name) const { return shelf_of(name).path_of(name); }
  [[nodiscard]] std::variant<Snapshot, Reason> open(const std::string& name) const { return shelf_of(name).open(name); }
  void drop(const std::string& name) const { shelf_of(name).drop(name); }

 private:
  Store(const Environment& environment, const Strings& pythons);

  std::vector<Shelf> shelves_;
};

double cap_on(const Shelf& shelf, const Settings& settings);

}  // namespace glowplug
