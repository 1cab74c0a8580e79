#include "run/keeper/command_state.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "host/state_folders.hpp"
#include "profile/store.hpp"

namespace glowplug {

CommandState::CommandState(std::string command_id, const Request& request)
    : id(std::move(command_id)), last_request(request) {
  try {
    stored = load_profile(cache_folder(request.environment), id);
  } catch (const Error&) {
    return;
  }
  if (!stored) return;
  profile = *stored;
  why_no_template = "no template was running for this command, terminal and confinement";
}

Sources CommandState::scan_sources(const Request& request) const {
  const std::string inline_code = "<string>";
  Sources sources;
  for (const auto& [path, known] : profile.sources)
    sources[path] = path == inline_code ? known : scan_source_file(path, known);
  if (request.python.form == "code" && !sources.contains(inline_code))
    sources[inline_code] = scan_source(request.python.target);
  if (request.python.form == "script") {
    const std::string script = real_path(fs::path(request.folder) / request.python.target);
    if (!sources.contains(script)) sources[script] = scan_source_file(script);
  }
  return sources;
}

void CommandState::replace_record(const fs::path& newer) {
  if (!record.empty()) ::unlink(record.c_str());
  record = newer;
}

void CommandState::save() {
  if (stored == profile) return;
  stored = profile;
  try {
    save_profile(cache_folder(last_request.environment), id, profile);
  } catch (const Error&) {
    return;
  }
}

}  // namespace glowplug
