#include "inspect/shipment.hpp"

#include <algorithm>

#include "host/installed_packages.hpp"

namespace glowplug::inspect {

const PackageMetadata* Shipment::package_named(const std::string& name) const {
  const auto found = std::ranges::find_if(packages, [&](const auto& entry) { return entry.second.name == name; });
  return found != packages.end() ? &found->second : nullptr;
}

std::string place_of_member(const std::string& name, bool is_in_zip) {
  Strings parts = split(name, '/');
  std::string top(is_in_zip ? place::wheels : place::prefix);
  // A wheel's NAME.data folder holds one folder for each place that pip installs into.
  if (is_in_zip && parts.size() > 2 && parts[0].ends_with(".data")) {
    if (parts[1] == "data") top = place::prefix;
    if (parts[1] == "scripts") top = std::string(place::prefix) + "/bin";
    parts.erase(parts.begin(), parts.begin() + 2);
  }
  return fs::path(top + "/" + join(parts, "/")).lexically_normal();
}

void add_installed_packages(Shipment& shipment, const Strings& metadata_folders) {
  std::map<std::string, std::string> owners;
  for (const fs::path folder : metadata_folders) {
    InstalledPackage installed = read_dist_info(folder);
    shipment.packages[folder] = std::move(installed.package);
    for (const std::string& file : installed.files) {
      if (contains(file, ".so") || contains(file, "bin/")) owners[fs::path(file).lexically_normal()] = folder;
    }
  }
  for (ShippedFile& file : shipment.files) {
    const auto owner = owners.find(fs::path(file.path).lexically_normal());
    if (owner != owners.end()) file.owner = owner->second;
  }
}

}  // namespace glowplug::inspect
