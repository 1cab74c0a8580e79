#pragma once

#include "doctor/gather/gather.hpp"

// The parts of gather_facts(), a file for each group.
namespace glowplug::doctor {

// kernel.cpp. `root` is "/", or a recorded tree.
KernelFacts read_kernel(const fs::path& root, const Environment& environment);
// A file of /proc or /sys, trimmed; empty if it cannot be read.
std::string text_of(const fs::path& path);

// limits.cpp, with the same `root`.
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

// build_locks.cpp. `extensions` is the folder in which torch builds them.
std::vector<BuildLock> find_build_locks(const fs::path& extensions);

// libraries.cpp. Lists the files that may hold GPU code in `code`, unread.
LibraryFacts find_libraries(const Facts& facts, const Request& request, Instant deadline);

}  // namespace glowplug::doctor
