#include "snapshot/footprint.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/parallel.hpp"
#include "probe/snapshot/format.hpp"
#include "profile/page_cache.hpp"
#include "profile/read_ahead.hpp"
#include "snapshot/inputs.hpp"
#include "snapshot/onlooker.hpp"

namespace glowplug {
namespace {

using protocol::Touched;

// What one thread asks for before it waits.
constexpr std::uint64_t share_bytes = 1 << 20;

// Resuming reads these, and so they are in no mapping.
std::vector<Extent> copied_parts(int file) {
  snapshot::Header header{};
  ::pread(file, &header, sizeof header, 0);
  std::vector<snapshot::Region> regions(std::min(header.region_count, 1U << 16));
  ::pread(file, regions.data(), regions.size() * sizeof(snapshot::Region),
          static_cast<off_t>(sizeof header + header.file_count * sizeof(snapshot::File)));
  std::vector<Extent> parts;
  for (const auto& region : regions) {
    if (region.source == snapshot::Source::copy) parts.push_back({region.offset, region.end - region.start});
  }
  return parts;
}

// A request costs more than a small gap does.
std::vector<std::vector<Extent>> in_shares(std::vector<Extent> parts) {
  constexpr std::uint64_t widest_gap = 32 << 10;
  std::ranges::sort(parts, {}, &Extent::offset);
  std::vector<Extent> joined;
  for (const Extent& part : parts) {
    if (joined.empty() || part.offset > joined.back().end() + widest_gap) joined.push_back(part);
    joined.back().size = std::max(joined.back().end(), part.end()) - joined.back().offset;
  }
  std::vector<std::vector<Extent>> shares;
  std::uint64_t left = 0;
  for (Extent part : joined) {
    while (part.size > 0) {
      if (left == 0) shares.emplace_back(), left = share_bytes;
      const std::uint64_t taken = std::min(part.size, share_bytes);
      shares.back().push_back({part.offset, taken});
      left -= std::min(left, std::max(taken, read_ahead_piece));
      part = {part.offset + taken, part.size - taken};
    }
  }
  return shares;
}

}  // namespace

bool lacks_footprint(const Shelf& shelf, const std::string& name) {
  return ::access(shelf.path_of(name, footprint_ending).c_str(), F_OK) != 0 &&
         ::access(shelf.folder().c_str(), W_OK) == 0;
}

std::vector<Touched> as_footprint(const std::vector<Touched>& mappings, const std::string& name,
                                  const Invocation& invocation) {
  const std::string python = real_path(invocation.executable);
  const fs::path install = fs::path(python).parent_path().parent_path();
  std::map<std::string, std::string> by_file;
  for (const auto& [path, stretches] : mappings)
    by_file[path.ends_with(name + std::string(snapshot_ending)) ? "" : path] += stretches;
  std::vector<Touched> kept;
  for (const auto& [path, stretches] : by_file) {
    const bool is_code =
        path == python ||
        (is_library_name(path) &&
         (path.starts_with(install.native()) || contains(path, "-packages/") || !may_reveal_secret(path, invocation)));
    if (path.empty() || is_code) kept.push_back({path, stretches});
  }
  return kept;
}

void save_footprint(const Shelf& shelf, const std::string& name, const Events& start, const Invocation& invocation) {
  std::vector<Touched> mappings;
  for (const auto& each : all_of_kind<protocol::TouchedFile>(start)) mappings.push_back({each.path, each.stretches});
  protocol::Footprint footprint{as_footprint(mappings, name, invocation)};
  const bool is_public = shelf.is_public(name);
  if (is_public) {
    Onlooker onlooker(shelf.folder());
    std::erase_if(footprint.files,
                  [&](const Touched& file) { return !file.path.empty() && !onlooker.can_read(file.path); });
  }
  if (std::ranges::count(footprint.files, "", &Touched::path) > 0)
    shelf.write(name, footprint_ending, protocol::encode(footprint), is_public);
}

void fetch_footprint(const Shelf& shelf, const Snapshot& snapshot) {
  const auto recorded = protocol::decode<protocol::Footprint>(shelf.read(snapshot.name, footprint_ending).value_or(""));
  std::vector<Touched> files = recorded ? recorded->files : snapshot.manifest.touched;
  if (!recorded) files.insert(files.begin(), {"", "0 999999999999"});
  parallel_for(files.size(), requests_in_flight / 2, [&](std::size_t index) {
    const auto& [path, stretches] = files[index];
    const Fd library(path.empty() ? -1 : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    const int file = path.empty() ? snapshot.file.get() : library.get();
    struct stat status{};
    if (::fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return;
    std::vector<Extent> parts = path.empty() ? copied_parts(file) : std::vector<Extent>();
    std::ranges::copy(parse_stretches(stretches, status.st_size), std::back_inserter(parts));
    const auto shares = in_shares(std::move(parts));
    parallel_for(shares.size(), requests_in_flight / 4,
                 [&](std::size_t share) { fetch_parts(file, shares[share], status.st_size); });
  });
}

}  // namespace glowplug
