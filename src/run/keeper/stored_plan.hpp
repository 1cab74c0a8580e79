#pragma once

#include "run/keeper/judgement.hpp"
#include "run/keeper/plan.hpp"

// What lets another machine build a command's template without observing a run first. A profile holds no argument and
// no value of a variable, so the plan must be one that is sound whatever they are.
namespace glowplug {

// The steps of a template's final plan, up to the first that depends on such a value. Empty if other arguments could
// make the template wrong.
Strings storable_steps(const Plan& plan, const Profile& profile, const ImportGuards& guards, const Request& request);

Plan stored_plan(const Profile& profile);

// Stands for the run that a stored plan was learned from, of which nothing is known.
Request with_unknown_arguments(Request request);

}  // namespace glowplug
