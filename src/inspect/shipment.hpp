#pragma once

#include <map>
#include <string>
#include <vector>

#include "binary/elf.hpp"
#include "host/package_metadata.hpp"

// What would be copied to the target, laid out as it would be there.
namespace glowplug::inspect {

// Each place starts with one of these. No absolute RPATH can name them, just as none can be relied on at the target.
namespace place {
constexpr std::string_view disk = "/<disk>";                            // a real path follows
constexpr std::string_view wheels = "/<env>/lib/python/site-packages";  // all wheels are installed together
constexpr std::string_view prefix = "/<env>";                           // and so are all conda packages
}  // namespace place

struct ShippedFile {
  std::string path;  // as the report shows it
  std::string place;
  std::string owner;        // the archive or the .dist-info folder that it came with, if any
  bool is_outside = false;  // only a link to it would be copied
  Linkage linkage;
};

struct Shipment {
  std::vector<ShippedFile> files;                   // the linked ELF files
  std::map<std::string, std::string> links;         // within archives, from place to place
  std::map<std::string, PackageMetadata> packages;  // by owner
  bool has_folders = false;                         // if so, nothing outside them is shipped

  [[nodiscard]] const PackageMetadata* package_named(const std::string& name) const;  // or null
};

// Where a member of an archive lands.
std::string place_of_member(const std::string& name, bool is_in_zip);

// Adds the packages of *.dist-info folders, and makes each the owner of the files in its RECORD.
void add_installed_packages(Shipment& shipment, const Strings& metadata_folders);

}  // namespace glowplug::inspect
