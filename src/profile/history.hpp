#pragma once

#include <functional>

#include "base/files.hpp"
#include "profile/profile.hpp"

// What each run reads before it starts, and what `why` and `status` tell of past runs. It is a cache: a file is the
// line "glowplug history 1 SCHEMA_DIGEST" and one record, and any other counts as absent.
//
//   CACHE/history/COMMAND_ID     a History
//   CACHE/history/all            the Tally
namespace glowplug {

std::string encode_history(const History& history);
History decode_history(std::string_view bytes);

History load_history(const fs::path& cache, const std::string& command);
std::vector<History> load_all_histories(const fs::path& cache);
protocol::Tally load_tally(const fs::path& cache);

// One process at a time changes these files and profiles. All of these throw if the cache cannot be written.
History change_history(const fs::path& cache, const std::string& command, const std::function<void(History&)>& change);
Profile change_profile(const fs::path& cache, const std::string& command, const std::function<void(Profile&)>& change);
// With no title, it does not become the last run. It is counted only once it has ended.
void count_run(const fs::path& cache, const std::string& title, const RunRecord& run, const std::string& command = "",
               bool has_ended = true);
void forget_history(const fs::path& cache, const std::string& command);

}  // namespace glowplug
