#pragma once

#include "plan/request.hpp"

// From a run's journal to what is prepared for the next. Nothing here makes a system call.
namespace glowplug {

// A run that starts again adds to the same journal. This is the part from its last start on.
Events last_start(const Events& journal);

// `earlier` are the imports of the snapshot that served the run, which it may not all have needed.
protocol::Plan plan_from(const Events& start, const Strings& earlier, const std::vector<protocol::Lesson>& lessons);

// The same for programs that can share a snapshot. No secret goes into it.
std::string identity_of(const protocol::Plan& plan);

// Whether a run that a snapshot served has imported enough for itself to be worth another.
bool has_outgrown_snapshot(const Events& start);
bool has_imported_all(const Events& start, const Strings& packages);
bool has_failed(const Events& journal);
// Whether a variable is now set that a late module had asked for, such as one that turns its telemetry off.
bool may_be_cured(const std::vector<protocol::Late>& late, const Environment& environment);
// Whether the command is a small helper, for which a snapshot would save next to nothing.
bool has_little_to_gain(const Events& start, const Request& request);
bool imports_web_framework(const Events& start);
bool is_web_framework(std::string_view module);

// The packages that the user's code imported before the run could be seen to do anything.
Strings due_packages(const Events& journal, const std::vector<protocol::Late>& late);

// Whether the run started again for want of an import that it then made after all.
bool was_false_alarm(const Events& journal);
// Whether this is the first run to lack an import, and it failed. The import may be misspelt, and back in the next.
bool may_be_a_slip(const Events& journal, const History& before);

// Takes in the guards that failed, and lets lessons go whose cause has.
void learn_lessons(std::vector<protocol::Lesson>& lessons, const Events& journal, const Environment& callers,
                   bool was_edited);
// The modules that lessons make late.
Strings given_up(const std::vector<protocol::Lesson>& lessons);

struct GpuChoices {
  std::vector<protocol::SetVariable> made;  // where the variables differ from the caller's as the driver starts
  Strings too_late;                         // a spare that reads one of these could not be given up in time
};
GpuChoices gpu_choices(const Events& start, const Environment& callers);

// Takes in what the run did with the GPU.
void learn_gpu_use(History& history, const Events& start, bool was_served_by_spare, bool was_edited);

}  // namespace glowplug
