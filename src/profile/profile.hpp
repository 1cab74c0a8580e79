#pragma once

#include <map>
#include <set>

#include "base/message.hpp"
#include "host/level.hpp"
#include "profile/source_facts.hpp"

namespace glowplug {

using Lessons = std::map<std::string, std::string>;  // a module, and why
using Sources = std::map<std::string, SourceFacts>;

// What one command was seen to do. It holds no value of any variable and no argument.
struct Profile {
  Strings imports;                                    // the installed modules that the program itself asks for
  Strings files;                                      // all installed files that it loads, in order of need
  std::map<std::string, std::string> used_stretches;  // see library_use.hpp
  Sources sources;                                    // the user's own files
  std::set<std::string> written_variables;
  bool forks = false;
  bool is_long = false;
  std::string obstacle;      // why no template could be had for it, if that is so
  Strings plan;              // for a template on another machine; see keeper/stored_plan.hpp
  bool is_imported = false;  // and not yet run here

  std::string driver;  // the libcuda that it starts; empty if it does not use a GPU
  std::set<int> devices;
  int visible_gpus = 0;
  Strings operators;  // opaque here; a framework's adapter writes and reads them

  // Lessons from guards that failed, which hold until the risky lines of the code change.
  Ceiling ceiling;
  Lessons not_preloaded_from;  // neither these imports nor any after them
  std::set<std::string> struck_operators;

  bool operator==(const Profile&) const = default;
};

// Takes in a run's journal. `was_observed` says that the run was an ordinary process, so its journal is complete.
void learn(Profile& profile, const Message& journal, bool was_observed);

// Replaces the sources, and forgets the lessons if the code that taught them may be gone.
void learn_sources(Profile& profile, Sources sources);

}  // namespace glowplug
