#include "profile/history.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "host/state_folders.hpp"
#include "profile/store.hpp"

namespace glowplug {
namespace {

constexpr const char* tally_name = "all";

std::string first_line() {
  return std::string("glowplug history 1 ") + protocol::schema_digest + "\n";
}

template <typename Record>
Record decode_record(std::string_view bytes) {
  if (!bytes.starts_with(first_line())) return {};
  return protocol::decode<Record>(bytes.substr(first_line().size())).value_or(Record());
}

template <typename Record>
Record load_record(const fs::path& cache, const std::string& name) {
  return decode_record<Record>(try_read_file(cache / history_subfolder / name).value_or(""));
}

// Where locks do not work, a change may be lost, and is learned again.
Fd lock_history(const fs::path& cache) {
  Fd folder(::open(private_subfolder(cache, history_subfolder).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  TEMP_FAILURE_RETRY(::flock(folder.get(), LOCK_EX));
  return folder;
}

void add_one(std::vector<protocol::Count>& counts, std::string_view name) {
  const auto known = std::ranges::find(counts, name, &protocol::Count::name);
  ++(known != counts.end() ? *known : counts.emplace_back(protocol::Count{std::string(name)})).runs;
}

}  // namespace

std::string encode_history(const History& history) {
  return first_line() + protocol::encode(history);
}

History decode_history(std::string_view bytes) {
  return decode_record<History>(bytes);
}

History load_history(const fs::path& cache, const std::string& command) {
  return load_record<History>(cache, command);
}

std::vector<History> load_all_histories(const fs::path& cache) {
  std::vector<History> all;
  for (const auto& name : list_folder(cache / history_subfolder)) {
    if (name != tally_name) all.push_back(load_history(cache, name));
  }
  return all;
}

protocol::Tally load_tally(const fs::path& cache) {
  return load_record<protocol::Tally>(cache, tally_name);
}

History change_history(const fs::path& cache, const std::string& command, const std::function<void(History&)>& change) {
  const Fd lock = lock_history(cache);
  History history = load_history(cache, command);
  const bool is_new = history.title.empty();
  change(history);
  write_file_atomically(cache / history_subfolder / command, encode_history(history));
  if (is_new) trim_folder(cache / history_subfolder, 500, 64 << 20);
  return history;
}

Profile change_profile(const fs::path& cache, const std::string& command, const std::function<void(Profile&)>& change) {
  const Fd lock = lock_history(cache);
  const std::optional<Profile> stored = load_profile(cache, command);
  Profile profile = stored.value_or(Profile());
  change(profile);
  if (profile != stored) save_profile(cache, command, profile);
  return profile;
}

void count_run(const fs::path& cache, const std::string& title, const RunRecord& run, const std::string& command,
               bool has_ended) {
  const Fd lock = lock_history(cache);
  protocol::Tally tally = load_tally(cache);
  if (has_ended) {
    add_one(tally.by_level, name_of(run.level));
    add_one(tally.by_reason, name_of(run.reasons.front().id));
  }
  if (!title.empty()) {
    tally.last_command = command;
    tally.last_title = title;
    tally.last_run = run;
  }
  write_file_atomically(cache / history_subfolder / tally_name, first_line() + protocol::encode(tally));
}

void forget_history(const fs::path& cache, const std::string& command) {
  const Fd lock = lock_history(cache);
  ::unlink((cache / history_subfolder / command).c_str());
  ::unlink((cache / "profiles" / (command + ".json")).c_str());
}

}  // namespace glowplug
