#include "snapshot/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "base/hash.hpp"
#include "host/state_folders.hpp"

extern "C" const char glowplug_python_probe_image[], glowplug_python_probe_image_end[];

namespace glowplug {
namespace {

constexpr std::string_view ending = ".snapshot";
constexpr std::size_t part_digits = 12;
constexpr double mebibyte = 1 << 20;

double hours_since(const FileStamp& stamp) {
  return std::max(0.0, static_cast<double>(wall_clock_ns() - stamp.modified_ns) / 3.6e12);
}

}  // namespace

std::string interpreter_part(const Invocation& invocation) {
  static const std::string build = digest({glowplug_python_probe_image, glowplug_python_probe_image_end});
  Strings parts = invocation.flags;
  parts.insert(parts.end(), {invocation.executable, build});
  return digest_of_parts(parts).substr(0, part_digits) + "-";
}

std::string new_snapshot_name(const Invocation& invocation, const std::string& plan_identity) {
  const std::string unique = digest(fmt::format("{} {}", wall_clock_ns(), ::getpid())).substr(0, 8);
  return fmt::format("{}{}-{}", interpreter_part(invocation), plan_identity.substr(0, part_digits), unique);
}

bool is_of_plan(const std::string& name, const Invocation& invocation, const std::string& plan_identity) {
  return name.starts_with(interpreter_part(invocation) + plan_identity.substr(0, part_digits));
}

Store::Draft::Draft(fs::path path)
    : path_(std::move(path)),
      draft_(path_.native() + ".draft"),
      file_(::open(draft_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {}

Store::Draft::~Draft() {
  ::unlink(draft_.c_str());
}

bool Store::Draft::publish() {
  return ::fdatasync(fd()) == 0 && ::rename(draft_.c_str(), path_.c_str()) == 0;
}

Store::Store(const fs::path& cache) : cache_(cache), folder_(cache / snapshot_subfolder) {}

Strings Store::names() const {
  std::multimap<std::int64_t, std::string, std::greater<>> by_use;
  for (const auto& file : list_folder(folder_)) {
    if (file.ends_with(ending))
      by_use.emplace(FileStamp::of((folder_ / file).c_str()).modified_ns, file.substr(0, file.size() - ending.size()));
  }
  Strings names;
  for (const auto& [time, name] : by_use) names.push_back(name);
  return names;
}

fs::path Store::path_of(const std::string& name) const {
  return folder_ / (name + std::string(ending));
}

std::variant<Snapshot, Reason> Store::open(const std::string& name) const {
  auto found = read_snapshot(Fd(::open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), name);
  if (auto* trouble = std::get_if<Reason>(&found)) trouble->subject = path_of(name);
  return found;
}

void Store::note_use(const std::string& name) const {
  ::utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0);
}

void Store::drop(const std::string& name) const {
  ::unlink(path_of(name).c_str());
}

std::optional<Reason> Store::make_room(double mib, double cap_mib) const {
  struct statvfs disk{};
  try {
    ::statvfs(private_subfolder(cache_, snapshot_subfolder).c_str(), &disk);
  } catch (const Error& error) {
    return Reason{ReasonId::no_room, folder_, "", error.what()};
  }
  for (const auto& file : list_folder(folder_)) {  // left by a preparer that was killed
    if (!file.ends_with(ending) && hours_since(FileStamp::of((folder_ / file).c_str())) > 1)
      ::unlink((folder_ / file).c_str());
  }
  std::multimap<double, std::pair<std::string, double>> by_worth;
  double used_mib = 0;
  for (const auto& name : names()) {
    const FileStamp stamp = FileStamp::of(path_of(name).c_str());
    const auto found = open(name);
    const double seconds = found.index() == 0 ? std::get<Snapshot>(found).manifest.seconds : 0;
    const double size_mib = static_cast<double>(stamp.size) / mebibyte;
    by_worth.insert({seconds / (size_mib + 100) / (hours_since(stamp) + 1), {name, size_mib}});
    used_mib += size_mib;
  }
  const double block_mib = static_cast<double>(disk.f_frsize) / mebibyte;
  const double usable_mib =
      block_mib * (static_cast<double>(disk.f_bavail) - static_cast<double>(disk.f_blocks) / 10) + used_mib;
  if (mib > cap_mib) return Reason{ReasonId::no_room, folder_, "", "it would be larger than max_snapshot_disk_mib"};
  if (mib > usable_mib && disk.f_blocks > 0)
    return Reason{ReasonId::no_room, folder_, "", "it would take from the disk's last tenth"};
  const double room_mib = disk.f_blocks > 0 ? std::min(cap_mib, usable_mib) : cap_mib;
  for (auto least = by_worth.begin(); least != by_worth.end() && used_mib + mib > room_mib; ++least) {
    drop(least->second.first);
    used_mib -= least->second.second;
  }
  return std::nullopt;
}

}  // namespace glowplug
