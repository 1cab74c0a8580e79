#pragma once

#include <map>

#include "base/environment.hpp"
#include "doctor/diagnosis.hpp"

namespace glowplug::doctor {

struct Identity {
  std::string home;
  std::string real_home;  // with links resolved
  std::string user;
  std::string host;     // without its domain
  std::string command;  // as fixes quote it; its arguments may hold passwords

  std::map<std::string, std::string> of_the_run;  // peers and children's arguments, and what stands for each

  static Identity of(const Environment& environment, const Strings& command);
};

// Takes the home folder and the names of the user and the host out of every path, and COMMAND out of every fix. Fixes
// get shell expansions in their place, so that they still work.
Diagnosis anonymised(Diagnosis diagnosis, const Identity& identity);

}  // namespace glowplug::doctor
