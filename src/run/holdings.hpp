#pragma once

#include <sys/types.h>

#include "base/files.hpp"
#include "base/message.hpp"

namespace glowplug {

// An idle process of glowplug's.
struct Holding {
  bool is_spare = false;
  pid_t pid = 0;
  double memory_mib = 0;
  double gpu_memory_mib = 0;
  double expires_in_s = 0;
  double idle_s = 0;
  double cpu_s = 0;   // what preparing it has cost
  std::string state;  // "preparing", or the level at which it would serve
  std::string python;
  Strings imports;
  Strings left_out;  // "module: why"
  Strings guards;    // the variables and circumstances that must be as they were
  Strings gpus;      // those on which it has a context

  void add_to(Message& message) const;
};

std::vector<Holding> holdings_in(const Message& message);

// Asks every keeper of this user. With `wait`, each answers once its preparation is over.
std::vector<Holding> gather_holdings(const fs::path& runtime, bool wait);

// Returns once the idle processes have gone. Programs that are running go on.
void stop_keepers(const fs::path& runtime);

// What must go so that the user has at most one spare on each GPU, and no more templates than the limits allow.
std::vector<pid_t> surplus(std::vector<Holding> holdings, double most_templates, double most_memory_mib);
void release_surplus(const fs::path& runtime, double most_templates, double most_memory_mib);

}  // namespace glowplug
