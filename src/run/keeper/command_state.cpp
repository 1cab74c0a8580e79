#include "run/keeper/command_state.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "host/state_folders.hpp"
#include "profile/read_ahead.hpp"
#include "profile/store.hpp"
#include "run/keeper/stored_plan.hpp"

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

std::shared_ptr<TemplateProcess> CommandState::template_from_import(Workshop& workshop, const Request& request,
                                                                    const Sources& sources) {
  const Settings& settings = request.settings;
  if (!std::exchange(profile.is_imported, false) || profile.plan.empty() || profile.is_long ||
      settings.ceiling.level == Level::plain || settings.max_templates < 1 || has_been_edited(profile, sources)) {
    return nullptr;
  }
  // A template would open each file in turn, where an ordinary process is handed them by read-ahead.
  if (seem_remote(profile.files)) return nullptr;
  const Plan plan = stored_plan(profile);
  // A first start on a new machine may find a very cold disk.
  constexpr Seconds presumed_run_time{60};
  auto process = std::make_shared<TemplateProcess>(workshop, request, plan, Strings(), presumed_run_time);
  preparations.push_front({process, with_unknown_arguments(request), plan});
  awaited = process;
  if (!profile.operators.empty()) recorded_arguments = request.python.argv;
  return process;
}

std::list<CommandState::Preparation>::iterator CommandState::preparation_for(const Request& request) {
  return std::ranges::find_if(preparations, [&](const Preparation& each) {
    return each.process->state() != TemplateProcess::State::gone &&
           broken_guard(each.process->guards(), each.process->request(), request).empty();
  });
}

bool CommandState::is_template_awaited() const {
  const auto process = awaited.lock();
  return process && process->is_preparing();
}

void CommandState::replace_record(const fs::path& newer) {
  if (!record.empty()) ::unlink(record.c_str());
  record = newer;
}

void CommandState::save() {
  if (stored && has_been_edited(*stored, profile.sources)) profile.plan.clear();
  const TemplateProcess* newest = preparations.empty() ? nullptr : preparations.front().process.get();
  if (newest != nullptr && newest->state() == TemplateProcess::State::ready)
    profile.plan = storable_steps(newest->plan(), profile, newest->guards(), last_request);
  if (stored == profile) return;
  stored = profile;
  try {
    save_profile(cache_folder(last_request.environment), id, profile);
  } catch (const Error&) {
    return;
  }
}

}  // namespace glowplug
