#pragma once

#include "host/package_metadata.hpp"

// Which libraries well-known packages bring, for when their own metadata is not at hand.
namespace glowplug::inspect {

bool supplies(const Dependency& dependency, std::string_view library);

// The PyPI package that holds one of NVIDIA's libraries; empty for any other. `cuda_major` may be 0 if unknown.
std::string pypi_package_of(std::string_view library, int cuda_major);

// Every target has these: the driver's libraries, and the ones that the manylinux standard allows.
bool comes_with_driver(std::string_view library);
bool comes_with_system(std::string_view library);

}  // namespace glowplug::inspect
