#pragma once

#include <sys/types.h>

#include "base/environment.hpp"

namespace glowplug {

// All that a process passes to its children and that another process could not take on afterwards.
// Two callers may share a spare only if this is the same for both. `parent` started the caller.
Strings describe_confinement(pid_t parent);

// The name of a variable that shows a batch job or a CI run, or "".
std::string batch_job_variable(const Environment& environment);
std::string ci_variable(const Environment& environment);

bool has_controlling_terminal();

// Whether another person has a terminal on this machine.
bool is_another_user_logged_in();

}  // namespace glowplug
