#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "binary/elf.hpp"

// Which file glibc's loader would pick for a library's name, worked out without loading anything.
namespace glowplug {

// In the order in which the loader tries them.
enum class FoundBy { own_path, rpath, library_path, runpath, cache, default_folder };
// "RPATH", "LD_LIBRARY_PATH", ...
std::string_view name_of(FoundBy way);

// Where to look, besides the folders that files name themselves.
struct LibrarySearch {
  Strings library_path;
  std::multimap<std::string, std::string> cache;  // name to path, from /etc/ld.so.cache
  Strings default_folders;
  // Nothing unless the path is a usable ELF file. Replace it to search a tree that is not on disk.
  std::function<std::optional<Linkage>(const std::string& path)> open;

  static LibrarySearch of_this_machine(const Environment& environment);
};

struct Library {
  std::string name;  // as it was asked for
  std::string path;  // links are not followed; empty if it was not found
  FoundBy found_by = FoundBy::own_path;
  std::string needed_by;  // the path of the first file to ask for it
  Linkage linkage;
  Strings rpath;  // its own RPATH and those of the files that led to it, expanded

  [[nodiscard]] bool is_found() const { return !path.empty(); }
};

// A program or library that is opened by its path. `loader` is what calls dlopen on it: its RPATH is inherited.
Library open_library(const std::string& path, const LibrarySearch& search, const Library* loader = nullptr);

// What DT_NEEDED or dlopen(name) in `requester` gets, unless a library of that name is loaded already.
// With `Library()` as the requester, only the machine's own places are searched.
Library resolve_library(const std::string& name, const Library& requester, const LibrarySearch& search);

// `root` and all that it needs, breadth first as the loader goes, each name once. What is missing is listed too.
std::vector<Library> load_order(const Library& root, const LibrarySearch& search);

// Exposed for tests. Entries for special processors are left out; a damaged cache counts as empty.
std::multimap<std::string, std::string> parse_loader_cache(std::string_view content);

}  // namespace glowplug
