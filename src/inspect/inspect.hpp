#pragma once

#include <functional>

#include "inspect/result.hpp"

namespace glowplug::inspect {

struct Request {
  Strings paths;
  Strings gpus;  // each may be a list
  std::optional<std::string> driver;
  Requirement requirement = Requirement::none;
  bool self_contained = false;
};

// Packed bytes, while archives are read. It is called from several threads.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

// Throws for bad usage. A file that cannot be read is listed in the result instead.
Result inspect(const Request& request, const Progress& progress);

int exit_status_of(const Result& result);

}  // namespace glowplug::inspect
