#include "profile/profile.hpp"

#include "profile/library_use.hpp"

namespace glowplug {
namespace {

void learn_gpu_use(Profile& profile, const Message& journal, bool was_observed) {
  if (was_observed || journal.has("driver")) profile.driver = journal.text("driver");
  if (journal.has("visible") || profile.driver.empty()) {
    profile.devices.clear();
    for (const auto& ordinal : journal.all("device"))
      profile.devices.insert(static_cast<int>(parse_integer(ordinal).value_or(0)));
    profile.visible_gpus = journal.has("visible") ? static_cast<int>(journal.number("visible")) + 1 : 0;
  }
  if (profile.devices.empty()) profile.operators.clear();
  if (journal.has("driver_in_child")) {
    profile.ceiling.lower_to(Level::fork, "a child that is forked before the program's first CUDA call uses CUDA");
  }
}

void learn_lessons(Profile& profile, const Message& journal) {
  std::string lesson;
  for (const auto& [key, value] : journal.entries()) {
    if (key == "lesson") lesson = value;
    if (key == "guard" && lesson.starts_with("stop_at ")) profile.not_preloaded_from[lesson.substr(8)] = value;
    if (key == "guard" && lesson == "ceiling fork") profile.ceiling.lower_to(Level::fork, "in an earlier run " + value);
  }
}

}  // namespace

void learn(Profile& profile, const Message& journal, bool was_observed) {
  if (was_observed) {
    profile.files.clear();
    profile.written_variables.clear();
    profile.forks = false;
    profile.obstacle = journal.text("obstacle");
    profile.imports = journal.all("import");
  }
  std::set<std::string> known(profile.files.begin(), profile.files.end());
  for (const auto& file : journal.all("module")) {
    if (known.insert(file).second) profile.files.push_back(file);
  }
  for (const auto& name : journal.all("loaded")) {
    if (std::ranges::find(profile.imports, name) == profile.imports.end()) profile.imports.push_back(name);
  }
  for (const auto& entry : journal.all("setenv")) profile.written_variables.insert(entry.substr(0, entry.find('=')));
  profile.forks = profile.forks || journal.has("forks");
  learn_library_use(profile, journal);
  learn_gpu_use(profile, journal, was_observed);
  learn_lessons(profile, journal);
}

void learn_sources(Profile& profile, Sources sources) {
  const auto is_changed = [&](const auto& source) {
    const auto known = profile.sources.find(source.first);
    return known != profile.sources.end() && known->second.risks != source.second.risks;
  };
  if (std::ranges::any_of(sources, is_changed)) {
    profile.ceiling = {};
    profile.not_preloaded_from.clear();
  }
  profile.sources = std::move(sources);
}

}  // namespace glowplug
