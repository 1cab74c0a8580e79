#pragma once

#include "profile/profile.hpp"

namespace glowplug {

// What a template is to do: a run's imports in order, each after the changes to variables, sys.path, the folder
// and other modules that came before it. It holds values of variables, so it lives only in memory.
class Plan {
 public:
  Plan() = default;
  // Stops before any import in `not_preloaded_from`. A prepared run does not look for patches, and may not have
  // needed all of its template, so its journal is merged with the `earlier` plan.
  static Plan from_journal(const Message& journal, const Lessons& not_preloaded_from, const Plan& earlier = {});

  // Replaces the import `step` with `salvage`, which has imports and "=NAME=VALUE" writes, and bans the `culprits`.
  void leave_out(const std::string& step, const Strings& culprits, const Strings& salvage);
  void stop_before(const std::string& step);

  [[nodiscard]] Strings imports() const { return steps_.all("import"); }
  [[nodiscard]] const Message& steps() const { return steps_; }
  // The same for programs that can share a template. The folders on sys.path are guarded in each run instead.
  [[nodiscard]] std::string identity() const;

 private:
  Message steps_;
};

}  // namespace glowplug
