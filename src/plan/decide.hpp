#pragma once

#include "plan/request.hpp"

// The one place where a run's level is decided. Nothing here makes a system call.
namespace glowplug {

struct Facts {
  std::optional<Reason> why_no_snapshot;  // nothing if there is one whose guards hold
  std::optional<Reason> why_no_stand_in;  // nothing if this process could wait in a spare's place
  std::int64_t ranks = 1;
  std::string batch_variable;  // of a batch job or CI
};

// The highest level that the run may have. Above `fork` it needs a spare, which the keeper may not have.
Ceiling decide(const Request& request, const History& history, const Facts& facts);

// How far a spare for this command may go, whether or not it has a snapshot yet.
Ceiling decide_for_gpu(const Request& request, const History& history, const Facts& facts);

// Why nothing may keep a GPU open after a run: neither a spare, nor a preparer that closes it for the run.
std::optional<Reason> why_hold_no_gpu(const Settings& settings, const Facts& facts);

// Why the run got no spare, although it might have had one.
Reason why_no_spare(const History& history);

// Whether a spare that was made after a run with the arguments `before` may be on the wrong GPU for these.
bool may_choose_another_gpu(const Strings& before, const Strings& now, const History& history);

// Why a snapshot must stay in memory, before it is known what its imports read.
std::optional<Reason> why_in_memory(const Settings& settings, bool serves_network);

// Whether the user can do something about it.
bool has_a_fix(ReasonId id);

}  // namespace glowplug
