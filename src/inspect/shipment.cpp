#include "inspect/shipment.hpp"

#include <algorithm>

namespace glowplug::inspect {

bool Shipment::has_package(const std::string& name) const {
  return std::ranges::any_of(packages, [&](const auto& entry) { return entry.second.name == name; });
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
    shipment.packages[folder] = parse_wheel_metadata(try_read_file(folder / "METADATA").value_or(""));
    for (const std::string& line : split(try_read_file(folder / "RECORD").value_or(""), '\n')) {
      const std::string name = line.substr(0, line.find(','));
      if (contains(name, ".so") || contains(name, "bin/")) {
        owners[(folder.parent_path() / name).lexically_normal()] = folder;
      }
    }
  }
  for (ShippedFile& file : shipment.files) {
    const auto owner = owners.find(fs::path(file.path).lexically_normal());
    if (owner != owners.end()) file.owner = owner->second;
  }
}

}  // namespace glowplug::inspect
