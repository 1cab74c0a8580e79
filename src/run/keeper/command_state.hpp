#pragma once

#include <list>

#include "profile/profile.hpp"
#include "run/keeper/template_process.hpp"

namespace glowplug {

// What the keeper holds for one command, beyond its stored profile.
struct CommandState {
  struct Preparation {
    std::shared_ptr<TemplateProcess> process;
    Request learned_from;
    Plan plan;
    std::shared_ptr<TemplateProcess> replaces;  // which serves until this one is ready
  };

  std::string id;
  Profile profile;
  std::optional<Profile> stored;
  // Newest first. There are several if the command is run with different values of guarded variables.
  std::list<Preparation> preparations;
  Request last_request;
  Instant last_used = now();

  std::string why_no_template = "this is the first run, which is observed";
  std::string why_no_spare = "the spare was not ready yet";
  std::weak_ptr<TemplateProcess> awaited;  // made from an imported profile; runs wait for it
  bool wants_spare = false;
  // Learned from spares that failed; it lasts until a run is observed again.
  Ceiling spare_ceiling;
  // The operators are recorded afresh after an edit or with new arguments. The next spare digests the record.
  std::optional<Strings> recorded_arguments;
  fs::path record;
  // Guards that have failed once in a kernel.
  std::set<std::string> forgiven;

  CommandState(std::string command_id, const Request& request);
  CommandState(const CommandState&) = delete;
  CommandState& operator=(const CommandState&) = delete;
  ~CommandState() { replace_record({}); }

  // The user's files of the profile, and the script, as they are now.
  [[nodiscard]] Sources scan_sources(const Request& request) const;
  // The template to start now, if the profile is an imported one that allows it.
  std::shared_ptr<TemplateProcess> template_from_import(Workshop& workshop, const Request& request,
                                                        const Sources& sources);
  // The newest that is alive and whose guards hold, or the end.
  std::list<Preparation>::iterator preparation_for(const Request& request);
  [[nodiscard]] bool is_template_awaited() const;
  void replace_record(const fs::path& newer);
  // Failure is ignored: the profile in memory serves as well.
  void save();
};

}  // namespace glowplug
