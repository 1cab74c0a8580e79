#include "prepare/mapped_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/fd.hpp"
#include "base/file_stamp.hpp"
#include "base/files.hpp"
#include "base/parallel.hpp"
#include "profile/page_cache.hpp"
#include "profile/read_ahead.hpp"
#include "snapshot/inputs.hpp"
#include "snapshot/shelf.hpp"

namespace glowplug {
namespace {

constexpr std::int64_t fewest_bytes = 16 << 20;
constexpr std::size_t most_files = 256;

// Empty unless the line of /proc/PID/maps is for a large stretch of a file of data.
std::string data_file_in(const std::string& line) {
  const std::size_t dash = line.find('-');
  const std::size_t slash = line.find(" /");
  if (dash > line.find(' ') || slash == std::string::npos) return "";
  const std::string path = line.substr(slash + 1);
  const auto bytes = std::strtoll(line.c_str() + dash + 1, nullptr, 16) - std::strtoll(line.c_str(), nullptr, 16);
  const bool is_data = !is_library_name(path) && !path.ends_with(snapshot_ending) && !path.starts_with("/dev/") &&
                       !path.ends_with(" (deleted)");
  return bytes >= fewest_bytes && is_data ? path : "";
}

Strings lines_of(pid_t process, const char* file) {
  return split(try_read_file(fmt::format("/proc/{}/{}", process, file)).value_or(""), '\n');
}

}  // namespace

Strings files_being_read(pid_t process) {
  // The fuller list takes a walk through all of the process's pages.
  if (std::ranges::all_of(lines_of(process, "maps"), &std::string::empty, data_file_in)) return {};
  std::map<std::string, std::int64_t> touched_bytes;
  std::string path;
  for (const auto& line : lines_of(process, "smaps")) {
    if (line.find('-') < line.find(' ')) path = data_file_in(line);
    if (!path.empty() && line.starts_with("Rss:"))
      touched_bytes[path] += parse_integer(words(line).at(1)).value_or(0) << 10;
  }
  Strings files;
  for (const auto& [file, bytes] : touched_bytes) {
    if (2 * bytes >= std::max(FileStamp::of(file.c_str()).size, fewest_bytes)) files.push_back(file);
  }
  return files;
}

void note_mapped_files(History& history, const std::set<std::string>& seen, const Events& start,
                       const Invocation& invocation) {
  if (seen.empty() && history.mapped_files.empty()) return;
  Strings files;  // in the order in which the program needs them
  for (const auto& read : all_of_kind<protocol::ReadData>(start)) {
    const std::string path = real_path(fs::path(invocation.folder) / read.path);
    const bool is_known = seen.contains(path) || std::ranges::count(history.mapped_files, path) > 0;
    if (is_known && files.size() < most_files && std::ranges::count(files, path) == 0 &&
        !may_reveal_secret(path, invocation))
      files.push_back(path);
  }
  history.mapped_files = std::move(files);
}

void fetch_mapped_files(const Strings& files) {
  constexpr std::uint64_t share_bytes = 1 << 20;
  std::int64_t room = ::sysconf(_SC_AVPHYS_PAGES) * ::getpagesize() / 4;
  for (const auto& path : files) {
    const FileStamp stamp = FileStamp::of(path.c_str());
    if (stamp.kind != FileStamp::Kind::file || stamp.size > room) continue;
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (is_cached(file.get(), stamp.size * 3 / 4)) continue;
    room -= stamp.size;
    parallel_for(stamp.size / share_bytes + 1, requests_in_flight / 2,
                 [&](std::size_t share) { fetch_parts(file.get(), {{share * share_bytes, share_bytes}}, stamp.size); });
  }
}

}  // namespace glowplug
