#include "run/keeper/read_ahead.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/parallel.hpp"

namespace glowplug {
namespace {

// Waiting on a disk takes no core.
constexpr int requests_in_flight = 32;
// A large library is mostly GPU code that is never touched. The loader's tables are at its start.
constexpr off_t most_bytes_of_a_file = 32 << 20;

// Python reads a module's bytecode, if there is any, in place of its source.
Strings files_read_for(const std::string& file) {
  const fs::path path = file;
  Strings found;
  for (const auto& name : path.extension() == ".py" ? list_folder(path.parent_path() / "__pycache__") : Strings()) {
    if (name.starts_with(path.stem().string() + ".")) found.push_back(path.parent_path() / "__pycache__" / name);
  }
  return found.empty() ? Strings{file} : found;
}

bool is_cached(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) return true;
  unsigned char state = 0;
  ::mincore(page, 1, &state);
  ::munmap(page, 1);
  struct stat status{};
  return (state & 1) != 0 || ::fstat(file.get(), &status) != 0 || status.st_size == 0;
}

bool seem_cached(const Strings& files) {
  constexpr std::size_t samples = 8;
  // From the end, since the program is already reading the first.
  for (std::size_t sample = 0; sample < std::min(samples, files.size()); ++sample) {
    const Strings read = files_read_for(files[files.size() - 1 - sample * files.size() / samples]);
    if (std::ranges::none_of(read, is_cached)) return false;
  }
  return true;
}

}  // namespace

void read_ahead(const Strings& files) {
  if (seem_cached(files)) return;
  parallel_for(files.size(), requests_in_flight, [&](std::size_t index) {
    struct stat status{};
    if (::stat(files[index].c_str(), &status) != 0) return;
    for (const auto& path : files_read_for(files[index])) {
      const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
      if (file) ::readahead(file.get(), 0, most_bytes_of_a_file);
    }
  });
}

}  // namespace glowplug
