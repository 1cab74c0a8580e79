#include "snapshot/shelf.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "base/hash.hpp"
#include "host/filesystems.hpp"
#include "snapshot/snapshot_name.hpp"

namespace glowplug {
namespace {

constexpr std::string_view lease_ending = ".lease";
constexpr std::string_view retired_ending = ".retired";
constexpr double mebibyte = 1 << 20;
constexpr Seconds shared_lease{3600};
constexpr double most_mib_kept_free = 10 << 10;

// The parts of NAME.ENDING or NAME.ENDING.XXXXXX, if it is a file that a shelf can have.
struct OwnFile {
  std::string name;
  std::string ending;
  bool is_unique = false;  // a draft, or one run's lease
};

std::optional<OwnFile> as_own_file(const std::string& file) {
  const Strings parts = split(file, '.');
  if (parts.size() != 2 && (parts.size() != 3 || parts[2].size() != 6)) return std::nullopt;
  const OwnFile own{parts[0], "." + parts[1], parts.size() == 3};
  const std::set of_snapshots{snapshot_ending, footprint_ending, vouched_ending, lease_ending, retired_ending};
  const bool is_own = own.ending == history_ending ? is_digest(own.name)
                      : own.ending == claim_ending ? is_plan_part(own.name)
                                                   : of_snapshots.contains(own.ending) && is_snapshot_name(own.name);
  return is_own ? std::optional(own) : std::nullopt;
}

bool is_running(const fs::path& lease) {
  // Opening it makes NFS ask the server for its time.
  const Fd file(::open(lease.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return FileStamp::of(lease.c_str()).modified_ns > wall_clock_ns();
}

double hours_since(std::int64_t time_ns) {
  return std::max(0.0, static_cast<double>(wall_clock_ns() - time_ns) / 3.6e12);
}

std::int64_t nanoseconds_after(Seconds time) {
  return wall_clock_ns() + static_cast<std::int64_t>(time.count() * 1e9);
}

double mib_of(const fs::path& path) {
  return static_cast<double>(FileStamp::of(path.c_str()).size) / mebibyte;
}

// Whatever the umask is.
void make_public_folder(const fs::path& path) {
  if (::access(path.c_str(), F_OK) == 0) return;
  make_public_folder(path.parent_path());
  if (::mkdir(path.c_str(), 0755) == 0 ? ::chmod(path.c_str(), 0755) != 0 : errno != EEXIST)
    throw errno_error("cannot create " + path.string());
}

}  // namespace

Shelf::Draft::Draft(const Shelf& shelf, const std::string& name, std::string_view ending, bool is_public)
    : path_(shelf.path_of(name, ending)),
      draft_(path_.native() + ".XXXXXX"),
      file_(::mkostemp(draft_.data(), O_CLOEXEC)) {
  if (file_ && is_public && shelf.readers_ == Readers::everyone) ::fchmod(fd(), 0644);
}

Shelf::Draft::~Draft() {
  if (file_) ::unlink(draft_.c_str());
}

bool Shelf::Draft::publish() {
  return (path_.extension() != snapshot_ending || ::fdatasync(fd()) == 0) &&
         ::rename(draft_.c_str(), path_.c_str()) == 0;
}

bool Shelf::is_remote() const {
  return remote_filesystem(folder_).has_value();
}

fs::path Shelf::path_of(const std::string& name, std::string_view ending) const {
  return folder_ / (name + std::string(ending));
}

Strings Shelf::names(std::string_view ending) const {
  Strings names;
  for (const auto& file : list_folder(folder_)) {
    if (const auto own = as_own_file(file); own && own->ending == ending && !own->is_unique) names.push_back(own->name);
  }
  return names;
}

bool Shelf::is_public(const std::string& name) const {
  struct stat status{};
  return readers_ == Readers::everyone && ::stat(path_of(name).c_str(), &status) == 0 &&
         (status.st_mode & S_IROTH) != 0;
}

std::int64_t Shelf::last_use_ns(const std::string& name) const {
  return std::max(FileStamp::of(path_of(name).c_str()).modified_ns,
                  FileStamp::of(path_of(name, lease_ending).c_str()).modified_ns);
}

std::variant<Snapshot, Reason> Shelf::open(const std::string& name) const {
  auto found = read_snapshot(Fd(::open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), name);
  if (auto* trouble = std::get_if<Reason>(&found)) trouble->subject = path_of(name);
  return found;
}

std::optional<std::string> Shelf::read(const std::string& name, std::string_view ending) const {
  const Fd file(::open(path_of(name, ending).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  try {
    return file && is_trusted(file.get()) ? std::optional(read_to_end(file.get())) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool Shelf::write(const std::string& name, std::string_view ending, std::string_view content, bool is_public) const {
  try {
    create();
  } catch (const Error&) {
    return false;
  }
  Draft draft(*this, name, ending, is_public);
  return draft.fd() >= 0 && write_all(draft.fd(), content) && draft.publish();
}

bool Shelf::note_use(const std::string& name) const {
  const auto server = remote_filesystem(folder_);
  if (!server) return ::utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0), true;
  // Not the snapshot's own time: other machines would throw away what they have cached of it.
  const fs::path lease = path_of(name, lease_ending);
  if (FileStamp::of(lease.c_str()).modified_ns > nanoseconds_after(shared_lease)) return true;
  const Fd file(::open(lease.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  // With a little to spare, most runs need not write. FUSE keeps a file that is open, and is how a container's
  // read-only image is mounted.
  return (file && renew_lease(lease, shared_lease * 1.25)) || (server == "fuse" && errno == EROFS);
}

fs::path Shelf::take_own_lease(const std::string& name) const {
  const fs::path shared = path_of(name, lease_ending);
  std::string own = shared.native() + ".XXXXXX";
  return ::access(shared.c_str(), F_OK) == 0 && Fd(::mkostemp(own.data(), O_CLOEXEC)) ? own : "";
}

bool Shelf::renew_lease(const fs::path& lease, Seconds lasting) {
  const timespec end{.tv_sec = nanoseconds_after(lasting) / 1'000'000'000};
  const timespec times[] = {end, end};
  return ::utimensat(AT_FDCWD, lease.c_str(), times, AT_SYMLINK_NOFOLLOW) == 0;
}

std::set<std::string> Shelf::leased_names() const {
  std::set<std::string> leased;
  for (const auto& file : list_folder(folder_)) {
    const auto own = as_own_file(file);
    if (own && own->ending == lease_ending && !leased.contains(own->name) && is_running(folder_ / file))
      leased.insert(own->name);
  }
  return leased;
}

void Shelf::drop(const std::string& name) const {
  // First out of sight, so that no run takes a lease between the look at it and the deletion.
  ::rename(path_of(name).c_str(), path_of(name, retired_ending).c_str());
  for (const auto ending : {footprint_ending, vouched_ending}) ::unlink(path_of(name, ending).c_str());
  if (is_running(path_of(name, lease_ending)) || leased_names().contains(name)) return;
  for (const auto ending : {retired_ending, lease_ending}) ::unlink(path_of(name, ending).c_str());
}

void Shelf::drop_all() const {
  for (const auto& name : names()) drop(name);
  for (const auto ending : {history_ending, vouched_ending}) {
    for (const auto& name : names(ending)) ::unlink(path_of(name, ending).c_str());
  }
  sweep();
  ::rmdir(folder_.c_str());
}

void Shelf::sweep() const {
  for (const auto& name : names(retired_ending)) drop(name);
  for (const auto& file : list_folder(folder_)) {
    const auto own = as_own_file(file);
    if (!own) continue;
    const bool is_kept = !own->is_unique && (own->ending == history_ending || own->ending == retired_ending ||
                                             ::access(path_of(own->name).c_str(), F_OK) == 0);
    // Any other was left by a process that was killed, or belongs to a snapshot that is gone.
    if (!is_kept && hours_since(FileStamp::of((folder_ / file).c_str()).modified_ns) > 1)
      ::unlink((folder_ / file).c_str());
  }
}

void Shelf::create() const {
  if (readers_ == Readers::everyone) return make_public_folder(folder_);
  make_private_folder(folder_.parent_path());
  make_private_folder(folder_);
}

std::optional<Reason> Shelf::make_room(double mib, double cap_mib, bool is_written) const {
  const auto no_room = [&](const char* why) { return Reason{ReasonId::no_room, folder_, "", why}; };
  try {
    create();
  } catch (const Error& error) {
    return no_room(error.what());
  }
  sweep();
  std::multimap<double, std::string> by_worth;
  double used_mib = 0;
  double leased_mib = 0;
  for (const auto& name : names(retired_ending)) leased_mib += mib_of(path_of(name, retired_ending));
  const std::set<std::string> leased = leased_names();
  for (const auto& name : names()) {
    (leased.contains(name) ? leased_mib : used_mib) += mib_of(path_of(name));
    if (leased.contains(name)) continue;
    const auto found = open(name);
    const double seconds = found.index() == 0 ? std::get<Snapshot>(found).manifest.seconds : 0;
    by_worth.emplace(seconds / (mib_of(path_of(name)) + 100) / (hours_since(last_use_ns(name)) + 1), name);
  }
  struct statvfs disk{};
  ::statvfs(folder_.c_str(), &disk);
  const double block_mib = static_cast<double>(disk.f_frsize) / mebibyte;
  const double kept_free_mib = std::min(block_mib * static_cast<double>(disk.f_blocks) / 10, most_mib_kept_free);
  const double usable_mib =
      block_mib * static_cast<double>(disk.f_bavail) - kept_free_mib + used_mib + (is_written ? mib : 0);
  if (mib > cap_mib) return no_room("it would be larger than max_snapshot_disk_mib");
  if (mib + leased_mib > cap_mib) return no_room("snapshots that may be in use fill max_snapshot_disk_mib");
  if (mib > usable_mib && disk.f_blocks > 0) return no_room("the disk is nearly full");
  const double room_mib = std::min(cap_mib - leased_mib, disk.f_blocks > 0 ? usable_mib : cap_mib);
  for (auto least = by_worth.begin(); least != by_worth.end() && used_mib + mib > room_mib; ++least) {
    used_mib -= mib_of(path_of(least->second));
    drop(least->second);
  }
  return std::nullopt;
}

}  // namespace glowplug
