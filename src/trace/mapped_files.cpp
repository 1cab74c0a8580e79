#include "trace/mapped_files.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.hpp"

namespace glowplug::trace {
namespace {

// From the text of /proc/PID/smaps.
std::map<std::string, long> resident_kib_by_file(std::string_view mappings) {
  std::map<std::string, long> resident;
  std::string_view file;
  while (!mappings.empty()) {
    const std::string_view line = mappings.substr(0, mappings.find('\n'));
    mappings.remove_prefix(std::min(mappings.size(), line.size() + 1));
    // A mapping's first line starts with its address, and the others with a capital.
    if (!line.empty() && (line[0] < 'A' || line[0] > 'Z')) {
      file = line.substr(std::min(line.find('/'), line.size()));
      if (file.starts_with("/dev/") || file.starts_with("/memfd:") || file.starts_with("/SYSV")) file = {};
    } else if (line.starts_with("Rss:") && !file.empty()) {
      resident[std::string(file)] += std::strtol(line.data() + 4, nullptr, 10);
    }
  }
  return resident;
}

}  // namespace

std::string MappedFiles::growing_in(int pid, double now_s) {
  constexpr double between_surveys_s = 0.05;
  // By then, other files have grown without any wait.
  constexpr double forgotten_after_s = 2;
  Survey& last = surveys_[pid];
  if (now_s > last.time_s + forgotten_after_s) last = {};
  if (now_s < last.time_s + between_surveys_s) return last.growing;
  ration_.spend_on([&] {
    auto resident = resident_kib_by_file(try_read_file(fmt::format("/proc/{}/smaps", pid)).value_or(""));
    long most = 0;
    for (const auto& [file, kib] : resident) {
      if (last.time_s < 0 || kib - last.resident_kib[file] <= most) continue;
      most = kib - last.resident_kib[file];
      last.growing = file;
    }
    last.resident_kib = std::move(resident);
    last.time_s = now_s;
  });
  return last.growing;
}

}  // namespace glowplug::trace
