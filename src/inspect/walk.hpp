#pragma once

#include "inspect/result.hpp"

namespace glowplug::inspect {

struct DiskFile {
  std::string path;
  bool is_named = false;      // on the command line, so it must be of a kind that glowplug reads
  bool is_outside = false;    // reached by a link that leaves the named folders
  bool is_installed = false;  // in a Python or conda environment, where an archive is only data
};

struct Walk {
  std::vector<DiskFile> files;  // each once, however many links lead to it
  Strings folders;              // the real paths of those that were named or linked to
  Strings installed_packages;   // *.dist-info folders
  std::vector<Unreadable> unreadable;
};

// Python sources and C headers, which are nine tenths of an environment, are not opened.
bool is_source_file(std::string_view name);

struct Inputs {
  Strings paths;      // as the user named them
  Strings installed;  // the files and folders of packages that the user named
  Strings dist_infos;
};

Walk walk(const Inputs& inputs);

}  // namespace glowplug::inspect
