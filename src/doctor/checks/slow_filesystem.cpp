#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

// A start opens thousands of files, so a millisecond for each is seconds in all.
constexpr double slow_request_ms = 1;
// Slower than a seek of a spinning disk.
constexpr double slow_first_read_ms = 15;
constexpr double slow_block_ms = 2 * slow_first_read_ms;

std::string copy_to_local_disk(const Facts& facts) {
  std::string in_words = advice("Install the program on a local disk, or copy it there when a job starts.");
  if (facts.packages.empty() || !facts.spare_place.is_writable || facts.spare_place.remote) return in_words;
  const Copy& copy = facts.packages.front().imported;
  const PythonInstall& python = *facts.python;
  const auto copy_and_prepend = [&](const fs::path& source, const char* variable, const char* subfolder) {
    const fs::path local = facts.spare_place.folder / ("copy-of-" + source.filename().native());
    return fmt::format("install -d -m 700 {} && cp -aT {} {} && ", quoted_path(facts.spare_place.folder),
                       quoted_path(source), quoted_path(local)) +
           fmt::format("export {0}={1}\"${{{0}:+:${0}}}\"\n", variable, shell_quote(local.native() + subfolder));
  };
  if (copy.origin == Copy::Origin::python_path) {
    return remove_override(copy.through) + copy_and_prepend(copy.path.parent_path(), "PYTHONPATH", "");
  }
  if (copy.origin != Copy::Origin::environment || python.prefix == "/usr") return in_words;
  return advice("Work from a copy on a local disk. Start tools with `python -m`: scripts still name the original.") +
         copy_and_prepend(python.prefix, "PATH", "/bin");
}

std::string read_ahead(const Facts& facts) {
  Strings folders{facts.read_times->folder};
  for (const ChosenLibrary& library : facts.libraries.cuda) {
    const std::string folder = library.real.parent_path();
    if (std::ranges::count(folders, folder) == 0 && !folder.starts_with("/usr/lib")) folders.push_back(folder);
  }
  return advice("Read it ahead, many files at a time:") + "glowplug warm" + warm_arguments(facts) + "\n" +
         read_libraries_whole(
             fmt::format("find {} -name '*.so*' -size +{}M -print0", shell_join(folders), large_library_mib));
}

Answer slow_filesystem(const Facts& facts) {
  if (!facts.read_times) return Skip{"there is no install to read"};
  const ReadTimes& times = *facts.read_times;
  const std::string where = fmt::format("{} is on {}.", times.folder.native(), times.remote.value_or("a local disk"));
  const std::string sample = fmt::format("(median of {} files)", times.files);
  if (times.again_ms >= slow_request_ms) {
    return Finding{.evidence = fmt::format("{} Opening a file there takes {:.1f} ms, and {:.1f} ms the second time {}. "
                                           "A start opens thousands.",
                                           where, times.first_ms, times.again_ms, sample),
                   .fix = copy_to_local_disk(facts)};
  }
  const double slow_ms = times.remote ? 2 * slow_request_ms : slow_first_read_ms;
  if (times.first_ms < slow_ms && times.block_ms < slow_block_ms) return {};
  const std::string blocks =
      times.block_ms > 0 ? fmt::format(" A block of a library takes {:.1f} ms.", times.block_ms) : "";
  return Finding{.evidence = fmt::format("{} The first read of a file takes {:.1f} ms, and the second {:.2f} ms {}.{} "
                                         "Data is fetched when it is first read, as on a new cloud volume.",
                                         where, times.first_ms, times.again_ms, sample, blocks),
                 .fix = read_ahead(facts)};
}

}  // namespace

Checks slow_filesystem_checks() {
  return {{"slow-filesystem", 11, slow_filesystem}};
}

}  // namespace glowplug::doctor
