#pragma once

#include <set>

#include "host/gpus.hpp"
#include "host/settings.hpp"

// When an idle spare may hold a context on a GPU that others might need.
namespace glowplug {

struct Neighbourhood {
  Spares spares = Spares::automatic;
  std::string batch_variable;  // of a batch job or CI
  bool is_another_user_logged_in = false;
  // Processes on the GPU that are not known to be this user's. In a container the driver's ids match none of ours.
  std::set<int> strangers;
};

std::set<int> strangers_on(const Gpu& gpu);

// "" if it may; otherwise why not, and how to allow it.
std::string why_no_context(const Gpu& gpu, const Neighbourhood& around);

// Unlike the other reasons to leave, this one will hold for the next spare too.
bool takes_too_much(const Gpu& gpu, Spares spares, double held_mib);

// "" if the spare, which holds `held_mib`, may stay. `known` are the strangers that were there when it was finished.
std::string why_leave(const Gpu& gpu, const Neighbourhood& around, const std::set<int>& known, double held_mib);

}  // namespace glowplug
