#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

namespace glowplug {

// Where glowplug keeps things. GLOWPLUG_HOME moves all of them; otherwise they follow XDG. Nothing is created here.

// Profiles, bytecode and compiled kernels. Under /var/tmp if the usual place is remote or there is no home.
fs::path cache_folder(const Environment& environment);
// The usual place of the cache where that is not used: other machines may share it, or it is read-only.
std::optional<fs::path> home_cache_folder(const Environment& environment);
// Sockets and other things that are worthless after a reboot.
fs::path runtime_folder(const Environment& environment);
fs::path settings_file(const Environment& environment);

// In the cache folder, each with the version of its format in its name or in its files.
constexpr const char* bytecode_subfolder = "bytecode-1";
constexpr const char* history_subfolder = "history";
constexpr const char* snapshot_subfolder = "snapshots";
constexpr const char* warmed_subfolder = "warmed-1";

// Creates `folder`/`name` after checking that `folder` is private, and returns it.
fs::path private_subfolder(const fs::path& folder, const std::string& name);

}  // namespace glowplug
