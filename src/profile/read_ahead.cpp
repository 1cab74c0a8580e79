#include "profile/read_ahead.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "host/library_resolution.hpp"

namespace glowplug {
namespace {

// Waiting on a disk takes no core.
constexpr int requests_in_flight = 32;
// The kernel cuts each request for read-ahead down to the device's window, which is often this small.
constexpr std::uint64_t piece = 128 << 10;
// Most of a larger library is code that a start never touches.
constexpr std::uint64_t largest_whole_library = 4 << 20;
constexpr std::uint64_t most_bytes_of_a_module = 32 << 20;

// Python reads a module's bytecode, if there is any, in place of its source.
Strings bytecode_of(const fs::path& source) {
  const fs::path folder = source.parent_path() / "__pycache__";
  const std::string stem = source.stem().string() + ".";
  constexpr std::string_view versioned = "/python3.";
  if (const auto at = source.native().rfind(versioned); at != std::string::npos) {
    const std::string minor = split(source.native().substr(at + versioned.size()), '/').front();
    if (parse_integer(minor)) return {folder / (stem + "cpython-3" + minor + ".pyc")};
  }
  Strings found;
  for (const auto& name : list_folder(folder)) {
    if (name.starts_with(stem) && !contains(name, ".opt-")) found.push_back(folder / name);
  }
  return found;
}

Fd open_what_is_read_for(const std::string& path) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  for (const auto& bytecode : path.ends_with(".py") ? bytecode_of(path) : Strings()) {
    if (Fd file(::open(bytecode.c_str(), flags)); file) return file;
  }
  return Fd(::open(path.c_str(), flags));
}

bool is_read_by_loader(const ElfSection& section) {
  constexpr std::string_view starts[] = {".hash", ".gnu.hash", ".gnu.version", ".dyn",  ".rel",
                                         ".plt",  ".got",      ".init",        ".data", ".tdata"};
  return std::ranges::any_of(starts, [&](auto start) { return section.name.starts_with(start); });
}

// The tables that the loader reads, and the code of the constructors that it calls.
std::vector<Extent> parts_loaded(Source& library) {
  if (library.size() <= largest_whole_library) return {{0, library.size()}};
  std::vector<Extent> parts;
  for (const ElfSection& section : read_elf_sections(library, read_elf_header(library))) {
    if (is_read_by_loader(section)) parts.push_back(section.extent);
    if (section.name != ".init_array") continue;
    const std::string_view table = library.read(section.extent, "constructors").text();
    for (std::size_t at = 0; at + sizeof(std::uint64_t) <= table.size(); at += sizeof(std::uint64_t)) {
      std::uint64_t address = 0;  // for code in a library, as good as its place in the file
      std::memcpy(&address, table.data() + at, sizeof address);
      if (address < library.size()) parts.push_back({address, 1});
    }
  }
  return parts;
}

void fetch_parts(int file, const std::vector<Extent>& parts, std::uint64_t size) {
  std::set<std::uint64_t> offsets;
  for (const Extent& part : parts) {
    for (auto at = part.offset / piece * piece; at < std::min(part.end(), size); at += piece) offsets.insert(at);
  }
  for (const auto offset : offsets) ::posix_fadvise(file, offset, piece, POSIX_FADV_WILLNEED);
  // Waiting for the last keeps the number of requests in flight bounded.
  char byte = 0;
  if (!offsets.empty()) std::ignore = ::pread(file, &byte, 1, *offsets.rbegin());
}

class Fetcher {
 public:
  void fetch(const std::string& path) {
    if (const fs::path folder = fs::path(path).parent_path(); is_first_visit(folder)) list_folder(folder);
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
    if (is_library_name(path)) return fetch_library(open_library(path, search_));
    const Fd file = open_what_is_read_for(path);
    if (!file || ::fstat(file.get(), &status) != 0) return;
    fetch_parts(file.get(), {{0, most_bytes_of_a_module}}, status.st_size);
  }

 private:
  bool is_first_visit(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return visited_.insert(name).second;
  }

  void fetch_library(const Library& library) {
    if (!library.is_found()) return;
    Strings needed;
    std::ranges::copy_if(library.linkage.needed, std::back_inserter(needed),
                         [&](const auto& name) { return is_first_visit(name); });
    parallel_for(needed.size() + 1, requests_in_flight, [&](std::size_t index) {
      try {
        if (index < needed.size()) return fetch_library(resolve_library(needed[index], library, search_));
        FileSource source(library.path);
        const Fd file(::open(library.path.c_str(), O_RDONLY | O_CLOEXEC));
        fetch_parts(file.get(), parts_loaded(source), source.size());
      } catch (const Error&) {
        return;  // the program will meet the same fault, and say so
      }
    });
  }

  const LibrarySearch search_ = LibrarySearch::of_this_machine(Environment::current());
  std::mutex mutex_;
  std::set<std::string> visited_;  // folders by path, libraries by name
};

bool is_cached(const std::string& path) {
  const Fd file = open_what_is_read_for(path);
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_size == 0) return true;
  unsigned char state = 0;
  if (status.st_uid != ::geteuid()) {
    // mincore() calls every page of someone else's file resident. A read that may not wait is honest, where it exists.
    constexpr long preadv2 = elf_machine::host == elf_machine::x86_64 ? 327 : 286;
    constexpr long no_wait = 8;
    const iovec byte{&state, 1};
    return ::syscall(preadv2, file.get(), &byte, 1L, 0L, 0L, no_wait) == 1;
  }
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) return true;
  ::mincore(page, 1, &state);
  ::munmap(page, 1);
  return (state & 1) != 0;
}

bool seem_cached(const Strings& files) {
  const std::size_t samples = std::min<std::size_t>(8, files.size());
  // From the end, since the program is already reading the first.
  for (std::size_t sample = 0; sample < samples; ++sample) {
    if (!is_cached(files[files.size() - 1 - sample * files.size() / samples])) return false;
  }
  return true;
}

}  // namespace

bool is_library_name(std::string_view path) {
  const auto at = path.rfind(".so");
  return at != std::string_view::npos && path.find_first_not_of("0123456789.", at + 3) == std::string_view::npos;
}

void fetch_files(const Strings& files) {
  Fetcher fetcher;
  parallel_for(files.size(), requests_in_flight, [&](std::size_t index) {
    try {
      fetcher.fetch(files[index]);
    } catch (const Error&) {
      return;
    }
  });
}

void read_ahead(const Strings& files) {
  if (!seem_cached(files)) fetch_files(files);
}

}  // namespace glowplug
