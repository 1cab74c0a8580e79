#include "host/state_folders.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "host/filesystems.hpp"

namespace glowplug {
namespace {

std::optional<fs::path> glowplug_home(const Environment& environment) {
  const std::string home = environment.text("GLOWPLUG_HOME");
  if (home.empty()) return std::nullopt;
  std::error_code ignored;
  return fs::absolute(home, ignored);
}

// XDG says to ignore a value that is not an absolute path.
std::optional<fs::path> xdg_folder(const Environment& environment, const char* variable, const char* in_home) {
  if (const fs::path chosen = environment.text(variable); chosen.is_absolute()) return chosen / "glowplug";
  if (const fs::path home = environment.text("HOME"); home.is_absolute()) return home / in_home / "glowplug";
  return std::nullopt;
}

}  // namespace

fs::path cache_folder(const Environment& environment) {
  if (const auto home = glowplug_home(environment)) return *home / "cache";
  const auto usual = xdg_folder(environment, "XDG_CACHE_HOME", ".cache");
  if (usual && !remote_filesystem(*usual) && can_write_in(*usual)) return *usual;
  return fmt::format("/var/tmp/glowplug-{}", ::geteuid());
}

std::optional<fs::path> home_cache_folder(const Environment& environment) {
  const auto usual = glowplug_home(environment) ? std::nullopt : xdg_folder(environment, "XDG_CACHE_HOME", ".cache");
  return usual != cache_folder(environment) ? usual : std::nullopt;
}

fs::path runtime_folder(const Environment& environment) {
  if (const auto home = glowplug_home(environment)) return *home / "run";
  // Batch jobs and `su` often inherit the name of a folder that is gone or is someone else's.
  const fs::path usual = environment.text("XDG_RUNTIME_DIR");
  if (usual.is_absolute() && ::access(usual.c_str(), W_OK) == 0) return usual / "glowplug";
  return fmt::format("/tmp/glowplug-{}", ::geteuid());
}

fs::path settings_file(const Environment& environment) {
  if (const auto home = glowplug_home(environment)) return *home / "glowplug.toml";
  const auto folder = xdg_folder(environment, "XDG_CONFIG_HOME", ".config");
  return folder ? *folder / "glowplug.toml" : fs::path();
}

fs::path private_subfolder(const fs::path& folder, const std::string& name) {
  make_private_folder(folder);
  make_private_folder(folder / name);
  return folder / name;
}

}  // namespace glowplug
