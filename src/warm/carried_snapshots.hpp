#pragma once

#include <span>

#include "snapshot/store.hpp"
#include "warm/bundle.hpp"
#include "warm/cache.hpp"

// Snapshots in a bundle. Each goes in pieces, so that memory stays bounded, with its footprint and the histories that
// say which command it is for.
namespace glowplug::warm {

Stock export_snapshots(BundleWriter& bundle, const Environment& environment);

bool is_about_a_snapshot(const BundleEntry& entry);

// The pieces of one file.
void import_snapshot_file(BundleReader& bundle, std::span<const BundleEntry> pieces, const Environment& environment,
                          Imported& result);

}  // namespace glowplug::warm
