#include "host/ld_preload.hpp"

#include <fmt/format.h>
#include <sys/statvfs.h>

#include "base/hash.hpp"
#include "host/state_folders.hpp"

namespace glowplug {

std::optional<fs::path> stored_library(std::string_view name, std::string_view bytes, const Environment& environment) {
  for (const auto folder_for : {cache_folder, runtime_folder}) {
    try {
      const fs::path folder = folder_for(environment);
      if (folder.native().find_first_of(" :$") != std::string::npos) continue;  // LD_PRELOAD has no quoting
      fs::path path = private_subfolder(folder, "probes") / fmt::format("{}-{}.so", name, digest(bytes));
      struct statvfs mount{};
      if (::statvfs(folder.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0) continue;
      if (try_read_file(path) != bytes) write_file_atomically(path, bytes);
      return path;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next folder may do
    }
  }
  return std::nullopt;
}

void preload(Environment& environment, const std::string& library) {
  const auto others = environment.get("LD_PRELOAD");
  environment.set("LD_PRELOAD", others ? *others + ":" + library : library);
}

}  // namespace glowplug
