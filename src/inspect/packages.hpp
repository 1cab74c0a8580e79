#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

// What a package declares that it depends on, and which libraries well-known dependencies bring.
namespace glowplug::inspect {

struct Dependency {
  std::string name;  // normalised: lower case, with dashes
  Strings extras;
  int major_version = 0;  // if it is pinned to one
};

struct Package {
  std::string name;
  std::vector<Dependency> dependencies;  // those that a plain install on Linux brings
};

// A wheel's METADATA.
Package parse_wheel_metadata(std::string_view text);
// A conda package's info/index.json.
Package parse_conda_index(std::string_view text);

// By its name alone, for a dependency that is not there to be looked into.
bool supplies(const Dependency& dependency, std::string_view library);

// The PyPI package that holds one of NVIDIA's libraries; empty for any other. `cuda_major` may be 0 if unknown.
std::string pypi_package_of(std::string_view library, int cuda_major);

// The CUDA major version that a library's name gives away: 12 for libcudart.so.12. Else 0.
int cuda_major_of(std::string_view library);

// Every target has these: the driver's libraries, and the ones that the manylinux standard allows.
bool comes_with_driver(std::string_view library);
bool comes_with_system(std::string_view library);

}  // namespace glowplug::inspect
