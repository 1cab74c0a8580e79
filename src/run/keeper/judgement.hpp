#pragma once

#include <set>

#include "profile/profile.hpp"
#include "run/request.hpp"

// What is decided before a program's first line runs.
namespace glowplug {

// What a template's imports looked at.
struct ImportGuards {
  std::set<std::string> variables;
  Strings prefixes;  // of variables that were scanned for
  std::set<std::string> circumstances;

  [[nodiscard]] bool covers(const std::string& variable) const;
};

// Why a template that was built for one request will not do for another, or "".
std::string broken_guard(const ImportGuards& guards, const Request& built_for, const Request& request);

// How far preparation from the run `learned_from` can be trusted, now that the user's files are `sources`.
Ceiling judge_changes(const Profile& profile, const Sources& sources, const ImportGuards& guards,
                      const Request& learned_from, const Request& request);

// How far the GPU may be started ahead of this program.
Ceiling judge_gpu_use(const Profile& profile, const Request& request);

bool has_been_edited(const Profile& profile, const Sources& sources);

}  // namespace glowplug
