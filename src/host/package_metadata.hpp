#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "binary/cuda_releases.hpp"

// What a package declares that it depends on.
namespace glowplug {

struct Dependency {
  std::string name;  // normalised
  Strings extras;
  std::string exact_version;  // if it is pinned with ==
  Version oldest;             // these two are zero where there is no bound
  Version newest;
  std::string for_extra;  // the extra that asks for it; empty if a plain install does
  bool is_condas = false;

  // If only one will do. Else 0.
  [[nodiscard]] int major_version() const { return oldest.major_part == newest.major_part ? newest.major_part : 0; }
};

struct PackageMetadata {
  std::string name;
  std::string version;
  std::vector<Dependency> dependencies;  // on Linux

  [[nodiscard]] Strings extras() const;
};

// In lower case, with dashes.
std::string normalised_name(std::string_view name);

// A wheel's METADATA.
PackageMetadata parse_wheel_metadata(std::string_view text);
// A conda package's info/index.json, or its record in conda-meta, which also lists its files.
PackageMetadata parse_conda_index(std::string_view text, Strings* files = nullptr);

// Adds what the packages that `look_up` knows depend on, and so on. It gives null for any other.
std::vector<Dependency> with_all_they_need(std::vector<Dependency> wanted,
                                           const std::function<const PackageMetadata*(const Dependency&)>& look_up);

}  // namespace glowplug
