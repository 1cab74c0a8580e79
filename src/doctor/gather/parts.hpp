#pragma once

#include "doctor/gather/gather.hpp"

// The parts of gather_facts(), a file for each group.
namespace glowplug::doctor {

// kernel.cpp. `root` is "/", or a recorded tree.
KernelFacts read_kernel(const fs::path& root, const Environment& environment);
Limits read_limits(const fs::path& root);

// packages.cpp
Strings gpu_package_names();
void find_packages(Facts& facts);
// The entries of a colon-separated variable that lead to `place`, if any do.
std::optional<Override> override_to(const Environment& environment, const std::string& variable, const fs::path& place);

// read_times.cpp
ReadTimes time_reads(const fs::path& folder, const PythonInstall& python);

// caches.cpp
void find_caches(Facts& facts);

// libraries.cpp. Lists the files that may hold GPU code in `code`, unread.
LibraryFacts find_libraries(const Facts& facts, const Request& request, Instant deadline);

}  // namespace glowplug::doctor
