#include "snapshot/store.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "host/filesystems.hpp"
#include "host/state_folders.hpp"
#include "profile/history.hpp"

namespace glowplug {
namespace {

using Readers = Shelf::Readers;

Strings pythons_with_a_history(const Environment& environment) {
  Strings pythons;
  for (const History& history : load_all_histories(cache_folder(environment))) pythons.push_back(history.python);
  return pythons;
}

}  // namespace

Store::Store(const Environment& environment, const Strings& pythons)
    : shelves_{{cache_folder(environment) / snapshot_subfolder, Readers::this_machine}} {
  if (!environment.text("GLOWPLUG_HOME").empty()) return;
  if (const auto home = home_cache_folder(environment))
    shelves_.emplace_back(*home / snapshot_subfolder, Readers::this_user);
  for (const fs::path python : pythons) {
    const fs::path folder = python.parent_path().parent_path() / "share/glowplug";
    if (python.parent_path().filename() == "bin" && std::ranges::count(shelves_, folder, &Shelf::folder) == 0)
      shelves_.emplace_back(folder, Readers::everyone);
  }
}

Store::Store(const Invocation& invocation) : Store(Environment(invocation.environment), {invocation.executable}) {}

Store::Store(const Environment& environment) : Store(environment, pythons_with_a_history(environment)) {}

const Shelf& Store::shelf_of(const std::string& name) const {
  const auto found = std::ranges::find_if(
      shelves_, [&](const Shelf& shelf) { return ::access(shelf.path_of(name).c_str(), F_OK) == 0; });
  return found != shelves_.end() ? *found : shelves_.front();
}

bool Store::has_shared_home() const {
  return std::ranges::any_of(
      shelves_, [](const Shelf& shelf) { return shelf.readers() == Readers::this_user && shelf.is_remote(); });
}

std::vector<Shelf> Store::shelves_to_fill(bool may_serve_others) const {
  std::vector<Shelf> chosen;
  std::copy_if(shelves_.rbegin(), shelves_.rend(), std::back_inserter(chosen), [&](const Shelf& shelf) {
    if (shelf.readers() == Readers::this_machine) return true;
    // Root builds images for other users, and an install on a file server may be all that machines share.
    const bool is_wanted = shelf.readers() == Readers::this_user ||
                           (may_serve_others && !has_shared_home() && (::geteuid() == 0 || shelf.is_remote()));
    return is_wanted && can_write_in(shelf.folder());
  });
  return chosen;
}

Strings Store::names() const {
  std::multimap<std::int64_t, std::string, std::greater<>> by_use;
  for (const Shelf& shelf : shelves_) {
    for (const auto& name : shelf.names()) by_use.emplace(shelf.last_use_ns(name), name);
  }
  Strings names;
  for (const auto& [time, name] : by_use) names.push_back(name);
  return names;
}

double cap_on(const Shelf& shelf, const Settings& settings) {
  return shelf.is_remote() ? settings.max_remote_snapshot_mib : settings.max_snapshot_disk_mib;
}

}  // namespace glowplug
