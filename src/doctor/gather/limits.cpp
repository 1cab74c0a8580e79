#include <algorithm>
#include <limits>

#include "base/parallel.hpp"
#include "doctor/gather/parts.hpp"

namespace glowplug::doctor {
namespace {

std::optional<double> quota_of(const fs::path& group) {
  Strings fields = words(text_of(group / "cpu.max"));
  if (fields.size() != 2) fields = {text_of(group / "cpu.cfs_quota_us"), text_of(group / "cpu.cfs_period_us")};
  const auto quota = static_cast<double>(parse_integer(fields[0]).value_or(0));
  const auto period = static_cast<double>(parse_integer(fields[1]).value_or(0));
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

// The tightest of this group and those above it. A container sees its own group at the top.
std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const auto& line : split(text_of(root / "proc/self/cgroup"), '\n')) {
    const Strings fields = split(line, ':');
    if (fields.size() < 3 || (!fields[1].empty() && std::ranges::count(split(fields[1], ','), "cpu") == 0)) continue;
    const fs::path top = root / "sys/fs/cgroup" / (fields[1].empty() ? "" : "cpu");
    for (fs::path group = join({fields.begin() + 2, fields.end()}, ":");; group = group.parent_path()) {
      if (const auto quota = quota_of(top / group.relative_path()))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (!group.has_relative_path()) break;
    }
  }
  return tightest;
}

std::uint64_t open_file_limit(const fs::path& root) {
  for (const auto& line : split(text_of(root / "proc/self/limits"), '\n')) {
    const Strings fields = words(line);
    if (!line.starts_with("Max open files") || fields.size() < 4) continue;
    return parse_integer(fields[3]).value_or(std::numeric_limits<int>::max());
  }
  return 0;
}

}  // namespace

Limits read_limits(const fs::path& root) {
  return {.open_files = open_file_limit(root),
          .cores = usable_cores(),
          .cpu_quota = cpu_quota(root),
          .in_container = in_container()};
}

}  // namespace glowplug::doctor
