#pragma once

#include "protocol/protocol.hpp"

// How a run went, by its journal. Nothing here makes a system call.
namespace glowplug {

// `spare_seconds` is what a spare for it last took to get ready.
RunRecord outcome_of(const Events& journal, std::optional<double> spare_seconds);

// The guard that made the run start again, or go another way.
std::optional<Reason> first_failure(const Events& journal);

// Whether it kept a spare from a program that uses a GPU.
bool is_about_the_gpu(ReasonId id);

// The entry for the module or for a package that holds it, or null.
const protocol::Late* late_around(const std::string& module, const std::vector<protocol::Late>& late);

}  // namespace glowplug
