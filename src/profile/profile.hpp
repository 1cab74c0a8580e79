#pragma once

#include <map>
#include <set>

#include "protocol/protocol.hpp"

namespace glowplug {

// What one command was seen to load and to ask of the GPU. It can be taken to another machine, and holds no value of
// any variable and no argument.
struct Profile {
  Strings imports;                                    // the installed modules that the program itself asks for
  Strings files;                                      // all installed files that it loads, in order of need
  std::map<std::string, std::string> used_stretches;  // see library_use.hpp
  bool forks = false;

  std::string driver;  // the libcuda that it starts; empty if it does not use a GPU
  std::set<int> devices;
  Strings operators;  // opaque here; a framework's adapter writes and reads them
  std::set<std::string> struck_operators;

  bool operator==(const Profile&) const = default;
};

// Takes in the journal of a run's last start.
void add_to_profile(Profile& profile, const Events& start, ServedBy served_by);

}  // namespace glowplug
