#pragma once

#include <string_view>

#include "probe/trace/log_format.hpp"

namespace glowplug::probe {

enum class Lookup { none, function, table };

// How to read a call. The numbers are positions among its arguments; -1 means that it has none such.
struct CallRule {
  std::string_view prefix;
  Event event;
  int image = -1;                // points to GPU code
  int handle = -1;               // a module, library or kernel that the driver made from such code
  int made = -1;                 // receives a new handle
  Lookup lookup = Lookup::none;  // the call hands out other functions
};

// Null for functions that are left alone.
const CallRule* rule_for(std::string_view function);

// Whether a library with this file name defines functions that have rules.
bool is_gpu_library(std::string_view file_name);

}  // namespace glowplug::probe
