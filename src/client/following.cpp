#include "client/following.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "host/ld_preload.hpp"
#include "host/state_folders.hpp"
#include "prepare/residents.hpp"
#include "probe/follow/hosts.hpp"
#include "profile/history.hpp"

extern "C" const char glowplug_follower[], glowplug_follower_end[];

namespace glowplug {

Trail trail_from(const std::string& level, const std::string& context) {
  const Strings lines = split(context + "\n", '\n');
  return {protocol::choice_named<Level>(level), lines[0], lines[1]};
}

std::string as_text(const Trail& trail, const Environment& environment) {
  const auto follower = stored_library("follower", {glowplug_follower, glowplug_follower_end}, environment);
  if (!follower) return "";
  const Strings lines{*follower, link_target("/proc/self/exe"), std::string(trail.level ? name_of(*trail.level) : ""),
                      trail.parent, trail.notes};
  return contains(join(lines, ""), "\n") ? "" : join(lines, "\n");
}

bool add_follower(Environment& environment, const std::string& path, const Trail& trail, bool is_settled) {
  const std::string text = hosts::can_take_follower(path.c_str()) ? as_text(trail, environment) : "";
  if (text.empty()) return false;
  preload(environment, text.substr(0, text.find('\n')));
  environment.set(protocol::follow_variable, fmt::format("{}\n{}", is_settled ? "settled" : "", text));
  return true;
}

std::optional<Reason> why_not_followed(const std::string& path) {
  const std::string name = fs::path(path).filename();
  for (const char* remote : {"srun", "sbatch", "ssh", "docker", "podman", "kubectl", "apptainer", "singularity"}) {
    if (name == remote) return Reason{ReasonId::not_followed, name, "", "it has its command run somewhere else"};
  }
  if (hosts::can_take_follower(path.c_str())) return std::nullopt;
  return Reason{ReasonId::not_followed, name, "", "it cannot be given a library to load"};
}

Notes::Notes(const Environment& environment) : environment_(environment) {
  try {
    std::string pattern = private_subfolder(runtime_folder(environment), "notes") / "XXXXXX";
    if (Fd(::mkostemp(pattern.data(), O_CLOEXEC))) path_ = pattern;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the report is then about the launcher alone
  }
}

Notes::~Notes() {
  ::unlink(path_.c_str());
}

void Notes::add(const std::string& path, const std::string& command) {
  if (!path.empty()) write_all(Fd(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)).get(), command + "\n");
}

std::optional<RunRecord> Notes::last_run() const {
  const Strings commands = words(try_read_file(path_).value_or(""));
  if (commands.empty()) return std::nullopt;
  wait_for_learning(runtime_folder(environment_));
  return load_history(cache_folder(environment_), commands.back()).last_run;
}

}  // namespace glowplug
