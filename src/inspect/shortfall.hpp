#pragma once

#include "host/installed_packages.hpp"
#include "host/library_resolution.hpp"
#include "inspect/shipment.hpp"

namespace glowplug::inspect {

// One library that the loader would not find for one shipped file.
struct Shortfall {
  std::string name;
  const ShippedFile* file = nullptr;       // what has to be repaired
  std::string needed_by;                   // that file, or a missing library that it needs
  std::string supplied_by;                 // a declared dependency
  const ShippedFile* unreached = nullptr;  // a shipped copy that no RPATH leads to
  std::string local_copy;
};

// Loads every shipped file, on paper, on a machine that has only the driver and the manylinux libraries.
// Libraries of the driver are listed too, since a repair must leave them out.
std::vector<Shortfall> find_shortfalls(const Shipment& shipment, const LibrarySearch& here,
                                       InstalledPackages& installed);

}  // namespace glowplug::inspect
