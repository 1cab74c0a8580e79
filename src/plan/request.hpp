#pragma once

#include "host/settings.hpp"

namespace glowplug {

// One run of a Python command, as it was asked for.
struct Request {
  Invocation invocation;
  Settings settings;
  std::string command;  // its id
  bool is_child = false;

  [[nodiscard]] Environment environment() const { return Environment(invocation.environment); }
};

}  // namespace glowplug
