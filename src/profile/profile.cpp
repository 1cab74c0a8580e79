#include "profile/profile.hpp"

#include <algorithm>

#include "profile/library_use.hpp"

namespace glowplug {
namespace {

void add_gpu_use(Profile& profile, const Events& start, ServedBy served_by) {
  const auto* driver = last_of_kind<protocol::StartedDriver>(start);
  if (served_by != ServedBy::spare) profile.driver = driver != nullptr ? driver->library : "";
  const auto gpus = all_of_kind<protocol::SawGpu>(start);
  if (!gpus.empty() || profile.driver.empty()) profile.devices.clear();
  for (const auto& gpu : gpus) {
    if (gpu.has_context) profile.devices.insert(static_cast<int>(gpu.ordinal));
  }
  if (profile.devices.empty()) profile.operators.clear();
}

}  // namespace

void add_to_profile(Profile& profile, const Events& start, ServedBy served_by) {
  if (served_by == ServedBy::none) {  // an ordinary process's journal is complete
    profile.files.clear();
    profile.imports.clear();
    profile.forks = false;
  }
  std::set<std::string> known(profile.files.begin(), profile.files.end());
  const auto add_file = [&](const std::string& path) {
    if (!path.empty() && known.insert(path).second) profile.files.push_back(path);
  };
  for (const auto& event : start) {
    if (const auto* read = std::get_if<protocol::ReadInstalled>(&event)) add_file(read->path);
    const auto* import = std::get_if<protocol::Import>(&event);
    if (import != nullptr) add_file(import->file);
    if (import != nullptr && import->depth == 0 && std::ranges::count(profile.imports, import->name) == 0)
      profile.imports.push_back(import->name);
  }
  profile.forks = profile.forks || has<protocol::Forked>(start);
  learn_library_use(profile, start);
  add_gpu_use(profile, start, served_by);
}

}  // namespace glowplug
