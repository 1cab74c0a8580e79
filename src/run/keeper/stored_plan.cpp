#include "run/keeper/stored_plan.hpp"

#include <algorithm>

namespace glowplug {
namespace {

bool changes_search_path(const Profile& profile) {
  return std::ranges::any_of(profile.sources, [](const auto& source) {
    return std::ranges::count(source.second.risks, RiskyLine::Kind::search_path, &RiskyLine::kind) > 0;
  });
}

bool matters_to_imports(const Message::Entry& step, const ImportGuards& guards) {
  const auto& [key, value] = step;
  const auto& seen = guards.circumstances;
  return key == "one_off" || (key == "setenv" && guards.covers(value.substr(0, value.find('=')))) ||
         (key == "new_argv" && (seen.contains("script") || seen.contains("arguments"))) ||
         (key == "chdir" && seen.contains("folder"));
}

}  // namespace

Strings storable_steps(const Plan& plan, const Profile& profile, const ImportGuards& guards, const Request& request) {
  const Ceiling ceiling = judge_changes(profile, profile.sources, guards, with_unknown_arguments(request), request);
  if (ceiling.level == Level::plain || changes_search_path(profile)) return {};
  Strings steps;
  bool has_import = false;
  for (const Message::Entry& step : plan.steps().entries()) {
    if (matters_to_imports(step, guards)) break;
    const auto& [key, value] = step;
    if (key == "exclude" || key == "patched" || key == "root_logger" || key == "streams" || key == "import")
      steps.push_back(key + "=" + value);
    has_import = has_import || key == "import";
  }
  return has_import ? steps : Strings();
}

Plan stored_plan(const Profile& profile) {
  return Plan::from_journal(Message::decode(join(profile.plan, {"\0", 1}) + '\0'), profile.not_preloaded_from);
}

Request with_unknown_arguments(Request request) {
  request.python.argv.emplace_back("(other arguments, which may choose a GPU)");
  return request;
}

}  // namespace glowplug
