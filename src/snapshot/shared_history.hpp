#pragma once

#include "snapshot/store.hpp"

// A history is its machine's. A copy beside the snapshots that other machines or users see tells them which are a
// command's, and what its runs do.
namespace glowplug {

// Without what only this machine has, or has found.
History as_seen_elsewhere(const History& own);

// Adds the other's snapshots; or takes it whole, if the command has never run here.
void add_history(History& own, const History& other);
History with_shared_history(History own, const Store& store, const std::string& command);

// After the command has taken `history.uses.front()` for its own, and let go of `replaced`. Its relative
// paths start at `folder`, if that is known.
void share_history(const Store& store, const std::string& command, const History& history, const Strings& replaced,
                   const fs::path& folder);
void forget_shared_history(const Store& store, const std::string& command);

std::vector<History> all_shared_histories(const Store& store);

}  // namespace glowplug
