#include "warm/file_lists.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/parallel.hpp"
#include "host/library_resolution.hpp"
#include "profile/read_ahead.hpp"

namespace glowplug::warm {
namespace {

constexpr int requests_in_flight = 32;

bool may_be_code(std::string_view path) {
  return is_library_name(path) || path.ends_with(".ptx") || path.ends_with(".fatbin");
}

bool is_idle_folder(std::string_view name) {
  return name.starts_with('.') || name == "__pycache__" || name == "include" || name == "stubs" ||
         name.ends_with(".dist-info") || name.ends_with(".egg-info");
}

struct Listing {
  Strings files;
  Strings folders;
};

Listing list(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (name.ends_with(".py") || may_be_code(name)) {
      listing.files.push_back(entry->path());
    } else if (!is_idle_folder(name) && !entry->is_symlink(ignored) && entry->is_directory(ignored)) {
      listing.folders.push_back(entry->path());
    }
  }
  std::ranges::sort(listing.files);
  return listing;
}

// One level at a time, with all its folders at once.
Strings walk(Strings level, const std::set<std::string>& left_out) {
  Strings files;
  std::set<std::string> seen(level.begin(), level.end());
  level.assign(seen.begin(), seen.end());
  while (!level.empty()) {
    std::vector<Listing> listings(level.size());
    parallel_for(level.size(), requests_in_flight, [&](std::size_t index) { listings[index] = list(level[index]); });
    level.clear();
    for (const Listing& listing : listings) {
      files.insert(files.end(), listing.files.begin(), listing.files.end());
      std::ranges::copy_if(listing.folders, std::back_inserter(level), [&](const auto& folder) {
        return !left_out.contains(folder) && seen.insert(folder).second;
      });
    }
  }
  return files;
}

}  // namespace

Strings files_under(const Strings& paths) {
  Strings folders;
  Strings named;
  for (const auto& path : paths)
    (fs::is_directory(path) ? folders : named).push_back(fs::absolute(path).lexically_normal());
  Strings files = walk(folders, {});
  files.insert(files.end(), named.begin(), named.end());
  return files;
}

Strings importable_files(const PythonInstall& python) {
  Strings folders = python.search_path;
  if (!folders.empty() && fs::path(folders.front()) != python.standard_library &&
      !folders.front().ends_with("-packages")) {
    folders.erase(folders.begin());
  }
  // A venv shares its parent's standard library, but not the packages that lie inside it.
  return walk(folders, {python.standard_library / "site-packages", python.standard_library / "test"});
}

Strings code_files(const Strings& files, const Strings& named_paths, const Environment& environment) {
  Strings roots;
  std::ranges::copy_if(named_paths, std::back_inserter(roots),
                       [](const auto& path) { return !fs::is_directory(path); });
  std::ranges::copy_if(files, std::back_inserter(roots), may_be_code);

  const LibrarySearch search = LibrarySearch::of_this_machine(environment);
  std::vector<Library> level(roots.size());
  parallel_for(roots.size(), requests_in_flight,
               [&](std::size_t index) { level[index] = open_library(roots[index], search); });
  Strings paths = roots;
  std::set<std::string> found_names;  // the loader, too, loads each name once
  while (!level.empty()) {
    std::vector<Library> next;
    for (const Library& library : level) {
      for (const auto& name : library.linkage.needed) {
        if (found_names.contains(name)) continue;
        Library needed = resolve_library(name, library, search);
        if (!needed.is_found()) continue;
        found_names.insert(name);
        paths.push_back(needed.path);
        next.push_back(std::move(needed));
      }
    }
    level = std::move(next);
  }

  std::set<std::pair<dev_t, ino_t>> seen;
  Strings distinct;
  for (const auto& path : paths) {
    struct stat status{};
    // The driver's own libraries look after themselves.
    if (fs::path(path).filename().native().starts_with("libcuda.so")) continue;
    if (::stat(path.c_str(), &status) == 0 && seen.emplace(status.st_dev, status.st_ino).second)
      distinct.push_back(path);
  }
  return distinct;
}

}  // namespace glowplug::warm
