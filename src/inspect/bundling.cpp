#include "inspect/bundling.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "inspect/known_libraries.hpp"

namespace glowplug::inspect {
namespace {

using Shortfalls = std::vector<const Shortfall*>;

void add_once(Strings& lines, std::string line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

// A newline in a file's name must not end the comment.
std::string comment(const std::string& text) {
  return "# " + printable(text);
}

// A name that starts with a dash must not be taken for an option.
std::string path_word(const std::string& path) {
  return shell_quote(path.starts_with('-') ? "./" + path : path);
}

bool is_missing(const Shortfall* shortfall) {
  return shortfall->supplied_by.empty() && !comes_with_driver(shortfall->name);
}

bool can_be_copied(const Shortfall* shortfall) {
  return is_missing(shortfall) && !shortfall->local_copy.empty();
}

std::string origin_path_to_copy(const Shortfall& shortfall) {
  const fs::path folder = fs::path(shortfall.file->place).parent_path();
  const fs::path way = fs::path(shortfall.unreached->place).parent_path().lexically_relative(folder);
  return way == "." ? "$ORIGIN" : "$ORIGIN/" + way.string();
}

std::string advice_without_copy(const Shortfall& shortfall, int cuda_major) {
  const std::string package = pypi_package_of(shortfall.name, cuda_major);
  return comment(fmt::format("{} is not on this machine{}. Add its folder to LD_LIBRARY_PATH and inspect again.",
                             shortfall.name, package.empty() ? "" : "; PyPI has it in " + package));
}

void repair_on_disk(Strings& lines, const ShippedFile& file, const Shortfalls& shortfalls, int cuda_major) {
  Strings rpath;
  for (const Strings* entries : {&file.linkage.rpath, &file.linkage.runpath}) {
    std::ranges::copy_if(*entries, std::back_inserter(rpath),
                         [](const auto& entry) { return contains(entry, "ORIGIN"); });
  }
  const fs::path folder = fs::path(file.place.substr(place::disk.size())).parent_path();
  bool is_repaired = false;
  for (const Shortfall* shortfall : shortfalls) {
    if (!is_missing(shortfall)) continue;
    if (contains(shortfall->name, "/")) {
      add_once(lines,
               comment(fmt::format("{} names a library by the path {}. Give that library a soname and link again.",
                                   file.path, shortfall->name)));
    } else if (shortfall->unreached != nullptr) {
      add_once(rpath, origin_path_to_copy(*shortfall));
      is_repaired = true;
    } else if (can_be_copied(shortfall)) {
      const std::string copy = path_word(folder / shortfall->name);
      add_once(lines, fmt::format("cp --remove-destination {} {}", path_word(real_path(shortfall->local_copy)), copy));
      const auto follows = [&](const Shortfall* other) {
        return other->needed_by == shortfall->local_copy && is_missing(other);
      };
      if (std::ranges::any_of(shortfalls, follows)) add_once(lines, "patchelf --set-rpath '$ORIGIN' " + copy);
      add_once(rpath, "$ORIGIN");
      is_repaired = true;
    } else {
      add_once(lines, advice_without_copy(*shortfall, cuda_major));
    }
  }
  // Unlike a RUNPATH, an RPATH also serves the libraries that the file loads.
  if (!is_repaired) return;
  lines.push_back(
      fmt::format("patchelf --force-rpath --set-rpath {} {}", shell_quote(join(rpath, ":")), path_word(file.path)));
}

// Empty if there is nothing for auditwheel to copy.
std::string auditwheel_command(const std::string& wheel, const Shortfalls& shortfalls) {
  Strings folders;
  Strings options;
  for (const Shortfall* shortfall : shortfalls) {
    if (can_be_copied(shortfall)) {
      add_once(folders, fs::path(shortfall->local_copy).parent_path());
    } else {
      add_once(options, "--exclude=" + shell_quote(shortfall->name));
    }
  }
  if (folders.empty()) return "";
  options.insert(options.end(), {"-w wheelhouse", path_word(wheel)});
  return fmt::format("LD_LIBRARY_PATH={} auditwheel repair {}", shell_quote(join(folders, ":")), join(options, " "));
}

void advise_on_package(Strings& lines, const Shortfalls& shortfalls, bool is_wheel, int cuda_major) {
  for (const Shortfall* shortfall : shortfalls) {
    if (!is_missing(shortfall)) continue;
    if (shortfall->unreached != nullptr) {
      add_once(lines, comment(fmt::format("Link {} with -Wl,-rpath,{} so that it finds {}.",
                                          fs::path(shortfall->file->place).filename().string(),
                                          shell_quote(origin_path_to_copy(*shortfall)), shortfall->name)));
    } else if (!is_wheel) {
      add_once(lines,
               comment(fmt::format("Add {} to the package, or depend on a package that has it.", shortfall->name)));
    } else if (!can_be_copied(shortfall)) {
      add_once(lines, advice_without_copy(*shortfall, cuda_major));
    }
  }
}

void repair_wheel(Strings& lines, const std::string& wheel, const Shipment& shipment, const Shortfalls& shortfalls) {
  const PackageMetadata& package = shipment.packages.at(wheel);
  const std::string repair = auditwheel_command(wheel, shortfalls);
  if (!repair.empty()) lines.push_back(repair);
  const auto is_shipped = [&](const Dependency& dependency) {
    return !dependency.for_extra.empty() || shipment.package_named(dependency.name) != nullptr;
  };
  if (std::ranges::all_of(package.dependencies, is_shipped)) return;
  // auditwheel gives the file a new platform tag.
  const std::string name = fs::path(wheel).filename();
  const std::string repaired = shell_quote("wheelhouse/" + name.substr(0, name.rfind('-') + 1)) + "*.whl";
  lines.push_back("python -m pip download -d wheelhouse " + (repair.empty() ? path_word(wheel) : repaired));
  lines.push_back(
      comment("Copy wheelhouse to the target, and there: python -m pip install --no-index --find-links wheelhouse " +
              shell_quote(package.name)));
}

}  // namespace

Strings bundling_commands(const Shipment& shipment, const std::vector<Shortfall>& shortfalls, int cuda_major) {
  std::map<std::string, Shortfalls> on_disk;
  std::map<std::string, Shortfalls> in_archives;
  for (const Shortfall& shortfall : shortfalls) {
    const ShippedFile& file = *shortfall.file;
    (file.place.starts_with(place::disk) ? on_disk[file.path] : in_archives[file.owner]).push_back(&shortfall);
  }
  // A wheel that lacks no library still needs its dependencies at an offline target.
  for (const auto& [owner, package] : shipment.packages) {
    if (owner.ends_with(".whl")) in_archives.try_emplace(owner);
  }
  Strings lines;
  for (const auto& [path, own] : on_disk) repair_on_disk(lines, *own.front()->file, own, cuda_major);
  for (const auto& [archive, own] : in_archives) {
    const bool is_wheel = archive.ends_with(".whl") && !contains(archive, "!/") && shipment.packages.contains(archive);
    advise_on_package(lines, own, is_wheel, cuda_major);
    if (is_wheel) repair_wheel(lines, archive, shipment, own);
  }
  return lines;
}

}  // namespace glowplug::inspect
