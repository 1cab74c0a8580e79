#pragma once

#include "host/installed_packages.hpp"
#include "host/library_resolution.hpp"
#include "inspect/result.hpp"
#include "inspect/shipment.hpp"

namespace glowplug::inspect {

// Where this machine may have a copy of a missing library: the loader's places, then the CUDA toolkit's and conda's.
LibrarySearch build_machine_search(const Environment& environment);

// `here` only says where a missing library could be copied from. It never makes one count as present.
// `installed` only says what the releases that are pinned as dependencies hold.
SelfContainment check_self_containment(const Shipment& shipment, const Result& result, const LibrarySearch& here,
                                       InstalledPackages& installed);

}  // namespace glowplug::inspect
