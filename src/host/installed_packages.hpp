#pragma once

#include <map>
#include <optional>

#include "host/package_metadata.hpp"
#include "host/python_install.hpp"

// Packages on this machine, as pip's and conda's records describe them. Nothing is imported.
namespace glowplug {

struct InstalledPackage {
  fs::path record;  // NAME.dist-info, or conda-meta/NAME.json
  PackageMetadata package;
  Strings files;
};

InstalledPackage read_dist_info(const fs::path& folder);

class InstalledPackages {
 public:
  InstalledPackages() = default;
  explicit InstalledPackages(const PythonInstall& python);

  // The very release that a wheel's dependency pins, or null.
  const InstalledPackage* pinned_by(const Dependency& dependency);

  struct Selection {
    std::string release;  // "torch 2.16.0", or a path if there is no record
    std::size_t dependencies = 0;
    Strings files;  // or folders
    Strings dist_infos;
  };
  // A package, by the name that installs or imports it, with whatever it depends on and the extras that are installed.
  std::optional<Selection> select(const std::string& name);

 private:
  const InstalledPackage* find(const std::string& name);
  const InstalledPackage* provider_of(const std::string& module);

  std::map<std::string, fs::path> modules_;
  std::map<std::string, fs::path> records_;  // by name
  std::map<std::string, InstalledPackage> read_;
};

}  // namespace glowplug
