#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "doctor/gather/parts.hpp"
#include "host/filesystems.hpp"

// Samples are random, so that what one run of doctor has fetched does not make the disk look fast to the next.
namespace glowplug::doctor {
namespace {

constexpr std::size_t most_folders = 24;
constexpr std::size_t most_files = 31;
constexpr std::size_t most_blocks = 7;
constexpr std::size_t least_samples = 3;
constexpr Seconds budget(0.5);  // for each of listing, files and blocks

struct Listing {
  std::vector<fs::path> sources;
  std::vector<fs::path> libraries;
};

Listing list_some(const fs::path& top) {
  Listing listing;
  std::deque<fs::path> folders{top, top / "lib"};
  const Instant deadline = now() + budget;
  for (std::size_t count = 0; count < most_folders && !folders.empty() && (count < 2 || now() < deadline); ++count) {
    std::error_code error;
    for (fs::directory_iterator entry(folders.front(), error), end; !error && entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      if (path.extension() == ".py") listing.sources.push_back(path);
      if (path.extension() == ".so") listing.libraries.push_back(path);
      std::error_code ignored;
      if (path.filename() != "__pycache__" && entry->is_directory(ignored)) folders.push_back(path);
    }
    folders.pop_front();
  }
  return listing;
}

double milliseconds_to_read(const fs::path& path, off_t offset) {
  std::array<char, 4096> block;
  const Instant began = now();
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  [[maybe_unused]] const ssize_t count = ::pread(file.get(), block.data(), block.size(), offset);
  return (now() - began).count() * 1000;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[(values.size() - 1) / 2];
}

double block_milliseconds(const std::vector<fs::path>& libraries, std::mt19937_64& random) {
  fs::path largest;
  std::uintmax_t size = 8U << 20U;
  for (std::size_t index = 0; index < std::min(libraries.size(), most_files); ++index) {
    std::error_code error;
    const auto own = fs::file_size(libraries[index], error);
    if (!error && own > size) std::tie(largest, size) = std::pair(libraries[index], own);
  }
  std::vector<double> times;
  const Instant deadline = now() + budget;
  while (!largest.empty() && times.size() < most_blocks && (times.size() < least_samples || now() < deadline)) {
    times.push_back(milliseconds_to_read(largest, static_cast<off_t>(random() % size)));
  }
  return median(times);
}

}  // namespace

ReadTimes time_reads(const fs::path& folder, const PythonInstall& python) {
  Listing listing = list_some(folder);
  std::mt19937_64 random(std::chrono::steady_clock::now().time_since_epoch().count());
  std::ranges::shuffle(listing.sources, random);
  std::vector<double> first;
  std::vector<double> again;
  const Instant deadline = now() + budget;
  for (const fs::path& source : listing.sources) {
    if (first.size() == most_files || (first.size() >= least_samples && now() > deadline)) break;
    // A start reads the bytecode in place of the source, if there is any. Looking for it is part of the wait.
    const fs::path bytecode = bytecode_path(python, source);
    const Instant began = now();
    const fs::path& path = ::access(bytecode.c_str(), R_OK) == 0 ? bytecode : source;
    first.push_back((now() - began).count() * 1000);
    first.back() += milliseconds_to_read(path, 0);
    again.push_back(milliseconds_to_read(path, 0));
  }
  return {.folder = folder,
          .remote = remote_filesystem(folder),
          .files = static_cast<int>(first.size()),
          .first_ms = median(first),
          .again_ms = median(again),
          .block_ms = block_milliseconds(listing.libraries, random)};
}

}  // namespace glowplug::doctor
