#pragma once

#include "protocol/protocol.hpp"

// A snapshot's name is INTERPRETER-PLAN-UNIQUE. The first part stands for glowplug's build, the executable and its
// flags, so only a snapshot whose name starts with a run's own can serve it.
namespace glowplug {

const std::string& own_build();
std::string interpreter_part(const Invocation& invocation);
// The first two parts.
std::string plan_part(const Invocation& invocation, const std::string& plan_identity);
std::string new_snapshot_name(const Invocation& invocation, const std::string& plan_identity);
bool is_of_plan(const std::string& name, const Invocation& invocation, const std::string& plan_identity);
bool is_plan_part(std::string_view name);
bool is_snapshot_name(std::string_view name);

}  // namespace glowplug
