#include "snapshot/snapshot_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/hash.hpp"
#include "probe/snapshot/format.hpp"
#include "profile/page_cache.hpp"

namespace glowplug {
namespace {

constexpr std::size_t checksum_bytes = 32;
constexpr std::uint64_t largest_manifest = 64 << 20;

std::string checksum_of(std::string_view manifest) {
  return digest(digest(manifest) + protocol::schema_digest);
}

}  // namespace

bool is_trusted(int file) {
  struct stat status{};
  if (::fstat(file, &status) != 0) return false;
  // A file in memory has no name by which anyone could reach it.
  const bool is_shared = status.st_nlink > 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
  return (status.st_uid == ::geteuid() || status.st_uid == 0) && !is_shared;
}

std::variant<Snapshot, Reason> read_snapshot(Fd file, const std::string& name) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return Reason{ReasonId::snapshot_gone};
  if (!is_trusted(file.get())) return Reason{ReasonId::snapshot_unsafe, name};

  Reason damaged{ReasonId::snapshot_damaged, name};
  snapshot::Header header{};
  if (::pread(file.get(), &header, sizeof header, 0) != sizeof header || header.version != snapshot::format_version ||
      std::memcmp(header.magic, snapshot::magic, sizeof header.magic) != 0) {
    return damaged;
  }
  const std::uint64_t rest = static_cast<std::uint64_t>(status.st_size) - header.memory_bytes;
  if (rest < checksum_bytes || rest > largest_manifest) return damaged;
  // The stack lies near the end, and every run reads it. The manifest's read-ahead does not reach back so far.
  const bool is_cold = !is_cached(file.get(), header.memory_bytes - 2 * snapshot::page_bytes);
  std::string bytes(rest, '\0');
  if (::pread(file.get(), bytes.data(), rest, static_cast<off_t>(header.memory_bytes)) != std::ssize(bytes))
    return damaged;
  const std::string_view encoded(bytes.data(), rest - checksum_bytes);
  auto manifest = bytes.ends_with(checksum_of(encoded)) ? protocol::decode<Manifest>(encoded) : std::nullopt;
  if (!manifest) return damaged;
  return Snapshot{name, std::move(file), std::move(*manifest), false, is_cold};
}

bool append_manifest(int file, const Manifest& manifest) {
  snapshot::Header header{};
  const std::string encoded = protocol::encode(manifest);
  return ::pread(file, &header, sizeof header, 0) == sizeof header &&
         ::lseek(file, static_cast<off_t>(header.memory_bytes), SEEK_SET) >= 0 &&
         write_all(file, encoded + checksum_of(encoded));
}

double size_in_mib(int file) {
  struct stat status{};
  ::fstat(file, &status);
  return static_cast<double>(status.st_size) / (1 << 20);
}

}  // namespace glowplug
