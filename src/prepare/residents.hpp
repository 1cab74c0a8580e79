#pragma once

#include <functional>

#include "base/files.hpp"
#include "prepare/rendezvous.hpp"
#include "snapshot/snapshot_file.hpp"

// What this user's keepers hold, and their preparers are doing.
namespace glowplug {

std::vector<protocol::Resident> list_residents(const fs::path& runtime);

// Returns once preparation is over. `on_progress` hears what is being done.
void wait_for_preparation(const fs::path& runtime, const std::function<void(const std::string&)>& on_progress = {});
// Returns once the runs that have ended are in their commands' histories.
void wait_for_learning(const fs::path& runtime);

// Returns once preparers and idle processes have gone. Programs that are running go on.
void stop_everything(const fs::path& runtime);

// What must go so that the user has at most one spare on each GPU, and no more templates than the limits allow.
protocol::Release surplus(std::vector<protocol::Resident> residents, double most_templates, double most_memory_mib);
void release(const fs::path& runtime, const protocol::Release& leaving);

std::variant<Snapshot, Reason> fetch_template(const KeeperAddress& keeper, const std::string& name, double idle_s);

}  // namespace glowplug
