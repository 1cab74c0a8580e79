#pragma once

#include "inspect/inspect.hpp"
#include "inspect/shipment.hpp"
#include "inspect/walk.hpp"

namespace glowplug::inspect {

struct ScanOptions {
  std::vector<Machine> machines;
  bool wants_shipment = false;
  Progress progress;
};

struct Scan {
  std::vector<FileResult> files;  // those with GPU images, and those that were named
  std::vector<Unreadable> unreadable;
  Shipment shipment;
};

// Reads files, folders and archives on all cores. The lists are sorted by path.
Scan scan(const Inputs& inputs, const ScanOptions& options);

}  // namespace glowplug::inspect
