#include "inspect/shortfall.hpp"

#include <algorithm>
#include <set>

#include "inspect/known_libraries.hpp"

namespace glowplug::inspect {
namespace {

std::string name_of_file(const std::string& path) {
  return fs::path(path).filename();
}

// The target's filesystem.
class TargetTree {
 public:
  TargetTree(const Shipment& shipment, const LibrarySearch& here) : shipment_(shipment), here_(here) {
    for (const ShippedFile& file : shipment.files) {
      files_[file.place] = &file;
      if (file.is_outside) continue;
      by_name_.emplace(name_of_file(file.place), &file);
      if (!file.linkage.soname.empty()) by_name_.emplace(file.linkage.soname, &file);
    }
  }

  // Links followed. Null for a neighbour of a file that was named alone.
  [[nodiscard]] const ShippedFile* file_at(const std::string& path) const {
    std::string place = fs::path(path).lexically_normal();
    constexpr int most_links = 40;
    for (int hops = 0; hops < most_links && shipment_.links.contains(place); ++hops) place = shipment_.links.at(place);
    if (!files_.contains(place) && place.starts_with(place::disk)) {
      place = std::string(place::disk) + real_path(place.substr(place::disk.size())).string();
    }
    return files_.contains(place) ? files_.at(place) : nullptr;
  }

  // A file that is named alone is taken to travel with whatever $ORIGIN leads to.
  [[nodiscard]] std::optional<Linkage> open(const std::string& path) const {
    if (const ShippedFile* file = file_at(path)) return file->is_outside ? std::nullopt : std::optional(file->linkage);
    const bool is_neighbour = !shipment_.has_folders && path.starts_with(place::disk);
    return is_neighbour ? here_.open(path.substr(place::disk.size())) : std::nullopt;
  }

  [[nodiscard]] std::vector<const ShippedFile*> files_named(const std::string& name) const {
    std::vector<const ShippedFile*> found;
    for (auto [each, end] = by_name_.equal_range(name); each != end; ++each) found.push_back(each->second);
    return found;
  }

 private:
  const Shipment& shipment_;
  const LibrarySearch& here_;
  std::map<std::string, const ShippedFile*> files_;
  std::multimap<std::string, const ShippedFile*> by_name_;
};

const PackageMetadata* package_of(const Shipment& shipment, const ShippedFile& file) {
  const auto found = shipment.packages.find(file.owner);
  return found != shipment.packages.end() ? &found->second : nullptr;
}

// A release that is pinned, and installed here, is judged by its own records. Any other is judged by its name.
bool brings(const Dependency& dependency, const std::string& library, InstalledPackages& installed) {
  const auto look_up = [&](const Dependency& each) {
    const InstalledPackage* found = installed.pinned_by(each);
    return found != nullptr ? &found->package : nullptr;
  };
  return std::ranges::any_of(with_all_they_need({dependency}, look_up), [&](const Dependency& each) {
    const InstalledPackage* found = installed.pinned_by(each);
    if (found == nullptr) return supplies(each, library);
    return std::ranges::any_of(found->files,
                               [ending = "/" + library](const std::string& file) { return file.ends_with(ending); });
  });
}

// A dependency that is among the inputs is judged by its files.
std::string supplier_of(const Shortfall& shortfall, const Shipment& shipment, const TargetTree& tree,
                        InstalledPackages& installed) {
  const PackageMetadata* package = package_of(shipment, *shortfall.file);
  if (package == nullptr) return "";
  std::vector<Dependency> dependencies = with_all_they_need({{.name = package->name}}, [&](const Dependency& each) {
    return each.name == package->name ? package : shipment.package_named(each.name);
  });
  std::erase_if(dependencies, [&](const Dependency& each) { return each.name == package->name; });
  for (const ShippedFile* copy : tree.files_named(shortfall.name)) {
    const PackageMetadata* holder = package_of(shipment, *copy);
    if (holder != nullptr && std::ranges::count(dependencies, holder->name, &Dependency::name) > 0) return holder->name;
  }
  for (const Dependency& dependency : dependencies) {
    if (shipment.package_named(dependency.name) == nullptr && brings(dependency, shortfall.name, installed))
      return dependency.name;
  }
  return "";
}

// Files that others load come last, so that they inherit their loaders' RPATH and libraries.
std::vector<const ShippedFile*> roots_first(const Shipment& shipment) {
  std::set<std::string> needed;
  std::vector<const ShippedFile*> files;
  for (const ShippedFile& file : shipment.files) {
    needed.insert(file.linkage.needed.begin(), file.linkage.needed.end());
    files.push_back(&file);
  }
  std::ranges::stable_partition(files, [&](const ShippedFile* file) {
    return !needed.contains(file->linkage.soname) && !needed.contains(name_of_file(file->place));
  });
  return files;
}

// The copy on this machine that the file was linked against, and whatever else that copy would bring along.
void add_with_local_copies(std::vector<Shortfall>& shortfalls, Shortfall shortfall, const LibrarySearch& here) {
  const ShippedFile& file = *shortfall.file;
  const bool is_on_disk = file.place.starts_with(place::disk);
  Library asker{.path = is_on_disk ? file.path : file.place, .linkage = file.linkage};
  std::ranges::copy_if(file.linkage.rpath, std::back_inserter(asker.linkage.runpath),
                       [](const std::string& folder) { return !folder.empty(); });
  const Library copy = resolve_library(shortfall.name, asker, here);
  shortfall.local_copy = copy.path;
  shortfalls.push_back(std::move(shortfall));
  if (!copy.is_found()) return;
  std::set<std::string> brought{copy.path};
  for (const Library& library : load_order(copy, here)) {
    if (library.path == copy.path || !brought.contains(library.needed_by) || comes_with_system(library.name)) continue;
    if (!comes_with_driver(library.name)) brought.insert(library.path);
    shortfalls.push_back(
        {.name = library.name, .file = &file, .needed_by = library.needed_by, .local_copy = library.path});
  }
}

}  // namespace

std::vector<Shortfall> find_shortfalls(const Shipment& shipment, const LibrarySearch& here,
                                       InstalledPackages& installed) {
  const TargetTree tree(shipment, here);
  const LibrarySearch target{.open = [&](const std::string& path) { return tree.open(path); }};
  std::set<const ShippedFile*> loaded;
  std::set<std::pair<std::string, std::string>> listed;
  std::vector<Shortfall> shortfalls;
  for (const ShippedFile* root : roots_first(shipment)) {
    if (loaded.contains(root)) continue;
    const LibrarySearch root_alone{.open = [&](const std::string&) { return root->linkage; }};
    const std::vector<Library> order = load_order(open_library(root->place, root_alone), target);
    std::set<std::string> absent;
    for (const Library& library : order) {
      if (!library.is_found() && !comes_with_system(library.name)) absent.insert(library.name);
    }
    for (const Library& library : order) {
      if (!library.is_found()) continue;
      const ShippedFile* shipped = tree.file_at(library.path);
      loaded.insert(shipped);
      const std::string path = shipped != nullptr ? shipped->path : library.path.substr(place::disk.size());
      for (const std::string& name : library.linkage.needed) {
        if (!absent.contains(name) || !listed.emplace(path, name).second) continue;
        Shortfall shortfall{.name = name, .file = shipped != nullptr ? shipped : root, .needed_by = path};
        shortfall.supplied_by = supplier_of(shortfall, shipment, tree, installed);
        for (const ShippedFile* copy : tree.files_named(name)) {
          if (copy->linkage.machine == library.linkage.machine) shortfall.unreached = copy;
        }
        if (comes_with_driver(name) || !shortfall.supplied_by.empty() || shortfall.unreached != nullptr) {
          shortfalls.push_back(std::move(shortfall));
        } else {
          add_with_local_copies(shortfalls, std::move(shortfall), here);
        }
      }
    }
  }
  return shortfalls;
}

}  // namespace glowplug::inspect
