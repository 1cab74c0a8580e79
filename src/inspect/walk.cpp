#include "inspect/walk.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <set>

#include "base/parallel.hpp"

namespace glowplug::inspect {
namespace {

struct Listing {
  std::vector<DiskFile> files;
  std::vector<DiskFile> folders;
  std::vector<DiskFile> links;
  std::optional<Unreadable> failure;
};

using Entries = std::vector<std::pair<std::string, unsigned char>>;

// Some network filesystems leave the type out.
unsigned char type_of(const dirent& entry, const std::string& folder) {
  struct stat status{};
  if (entry.d_type != DT_UNKNOWN || ::lstat((folder + entry.d_name).c_str(), &status) != 0) return entry.d_type;
  return IFTODT(status.st_mode);
}

Listing list(const DiskFile& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> handle(::opendir(folder.path.c_str()), ::closedir);
  if (!handle) return {.failure = {{folder.path, errno_error("cannot open").what()}}};
  const std::string prefix = folder.path.ends_with('/') ? folder.path : folder.path + "/";
  Entries entries;
  bool is_installed = folder.is_installed;
  bool is_conda = false;
  while (const dirent* entry = ::readdir(handle.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == ".." || name == ".git" || name == "__pycache__") continue;
    const unsigned char type = type_of(*entry, prefix);
    if (type != DT_DIR && is_source_file(name)) continue;
    is_conda |= name == "conda-meta";
    is_installed |= is_conda || name == "pyvenv.cfg";
    entries.emplace_back(name, type);
  }
  is_installed |= prefix.ends_with("site-packages/") || prefix.ends_with("dist-packages/");
  Listing listing;
  for (const auto& [name, type] : entries) {
    if (is_conda && (name == "pkgs" || name == "envs")) continue;  // conda's cache, and other environments
    DiskFile found{
        .path = prefix + name, .is_outside = folder.is_outside || type == DT_LNK, .is_installed = is_installed};
    if (type == DT_REG)
      listing.files.push_back(std::move(found));
    else if (type == DT_DIR)
      listing.folders.push_back(std::move(found));
    else if (type == DT_LNK)
      listing.links.push_back(std::move(found));
  }
  return listing;
}

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

class Walker {
 public:
  // For a path that was named, or a link. What another path covers already is left out.
  void add(const DiskFile& entry) {
    std::error_code error;
    const fs::file_status status = fs::status(entry.path, error);
    if (error && entry.is_named) walk_.unreadable.push_back({entry.path, "cannot open: " + error.message()});
    if (error) return;
    const std::string real = real_path(entry.path);
    const auto covers = [&](const std::string& folder) { return is_within(real, folder); };
    if (std::ranges::any_of(walk_.folders, covers)) return;
    if (!fs::is_directory(status)) {
      const bool is_wanted = entry.is_named || fs::is_regular_file(status);
      if (is_wanted && lone_files_.insert(real).second) walk_.files.push_back(entry);
    } else if (std::ranges::none_of(walk_.folders, [&](const auto& folder) { return is_within(folder, real); })) {
      walk_.folders.push_back(real);
      pending_.push_back(entry);
    }
  }

  Walk finish() {
    while (!pending_.empty()) {
      const std::vector<DiskFile> level = std::exchange(pending_, {});
      std::vector<Listing> listings(level.size());
      parallel_for(level.size(), usable_cores(), [&](std::size_t index) { listings[index] = list(level[index]); });
      for (Listing& listing : listings) take(listing);
    }
    return std::move(walk_);
  }

 private:
  void take(Listing& listing) {
    if (listing.failure) walk_.unreadable.push_back(*listing.failure);
    std::ranges::move(listing.files, std::back_inserter(walk_.files));
    for (DiskFile& folder : listing.folders) {
      if (folder.path.ends_with(".dist-info")) walk_.installed_packages.push_back(folder.path);
      pending_.push_back(std::move(folder));
    }
    std::ranges::sort(listing.links, {}, &DiskFile::path);
    for (const DiskFile& link : listing.links) add(link);
  }

  Walk walk_;
  std::vector<DiskFile> pending_;
  std::set<std::string> lone_files_;
};

}  // namespace

bool is_source_file(std::string_view name) {
  static constexpr std::array<std::string_view, 6> endings{".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

Walk walk(const Inputs& inputs) {
  // Outer folders first, so that what they hold is not taken twice.
  std::multimap<std::size_t, std::string> by_length;
  for (const std::string& path : inputs.paths) by_length.emplace(real_path(path).native().size(), path);
  Walker walker;
  for (const auto& [length, path] : by_length) walker.add({.path = path, .is_named = true});
  // Links last, so that a library is shown by its own name.
  Strings installed = inputs.installed;
  std::erase_if(installed, is_source_file);
  std::ranges::stable_partition(installed, [](const std::string& path) { return link_target(path).empty(); });
  for (const std::string& path : installed)
    walker.add({.path = fs::path(path).lexically_normal(), .is_installed = true});
  Walk found = walker.finish();
  std::ranges::copy(inputs.dist_infos, std::back_inserter(found.installed_packages));
  return found;
}

}  // namespace glowplug::inspect
