#include "host/library_resolution.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

namespace glowplug {
namespace {

std::optional<Linkage> read_linkage_from_disk(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    FileSource source(path);
    return read_linkage(source);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string replace_token(std::string text, const std::string& token, const std::string& value) {
  for (const std::string& spelling : {"${" + token + "}", "$" + token}) {
    for (std::size_t at = 0; (at = text.find(spelling, at)) != std::string::npos;) {
      const auto next = static_cast<unsigned char>(text[at + spelling.size()]);
      const bool is_whole = spelling.ends_with('}') || (std::isalnum(next) == 0 && next != '_');
      if (is_whole) text.replace(at, spelling.size(), value);
      at += is_whole ? value.size() : spelling.size();
    }
  }
  return text;
}

// $LIB differs between distributions, so each of its usual values is tried. An empty entry is the current folder.
Strings expand(const Strings& entries, const Library& owner) {
  const std::string origin = fs::path(owner.path).parent_path();
  const std::string platform = owner.linkage.machine == elf_machine::aarch64 ? "aarch64" : "x86_64";
  Strings folders;
  for (const std::string& entry : entries) {
    for (const std::string& lib : {"lib/" + platform + "-linux-gnu", std::string("lib64")}) {
      std::string folder = replace_token(replace_token(entry, "LIB", lib), "PLATFORM", platform);
      folder = entry.empty() ? "." : replace_token(folder, "ORIGIN", origin.empty() ? "." : origin);
      if (folders.empty() || folders.back() != folder) folders.push_back(folder);
    }
  }
  return folders;
}

void inherit_rpath(Library& library, const Library* loader) {
  library.rpath = expand(library.linkage.rpath, library);
  if (loader == nullptr) return;
  for (const std::string& folder : loader->rpath) {
    if (std::ranges::count(library.rpath, folder) == 0) library.rpath.push_back(folder);
  }
}

std::vector<std::pair<std::string, FoundBy>> candidates_for(const std::string& name, const Library& requester,
                                                            const LibrarySearch& search) {
  if (contains(name, "/")) return {{expand({name}, requester).front(), FoundBy::own_path}};
  std::vector<std::pair<std::string, FoundBy>> candidates;
  const auto add = [&](const Strings& folders, FoundBy way) {
    for (const std::string& folder : folders) candidates.emplace_back(fs::path(folder) / name, way);
  };
  if (requester.linkage.runpath.empty()) add(requester.rpath, FoundBy::rpath);
  add(search.library_path, FoundBy::library_path);
  add(expand(requester.linkage.runpath, requester), FoundBy::runpath);
  const bool skips_defaults = requester.linkage.skips_default_folders;
  for (auto [entry, end] = search.cache.equal_range(name); entry != end; ++entry) {
    const auto holds_it = [&path = entry->second](const std::string& folder) { return path.starts_with(folder + "/"); };
    if (skips_defaults && std::ranges::any_of(search.default_folders, holds_it)) continue;
    candidates.emplace_back(entry->second, FoundBy::cache);
  }
  if (!skips_defaults) add(search.default_folders, FoundBy::default_folder);
  return candidates;
}

}  // namespace

std::string_view name_of(FoundBy way) {
  static constexpr std::array<std::string_view, 6> names{"its path", "RPATH",       "LD_LIBRARY_PATH",
                                                         "RUNPATH",  "ld.so.cache", "a default folder"};
  return names.at(static_cast<std::size_t>(way));
}

LibrarySearch LibrarySearch::of_this_machine(const Environment& environment) {
  LibrarySearch search{.cache = parse_loader_cache(try_read_file("/etc/ld.so.cache").value_or("")),
                       .open = read_linkage_from_disk};
  std::string library_path = environment.text("LD_LIBRARY_PATH");
  std::ranges::replace(library_path, ';', ':');
  if (!library_path.empty()) search.library_path = expand(split(library_path, ':'), {});
  const std::string triplet = elf_machine::host == elf_machine::x86_64 ? "x86_64-linux-gnu" : "aarch64-linux-gnu";
  search.default_folders = {"/lib/" + triplet, "/usr/lib/" + triplet, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
  return search;
}

Library open_library(const std::string& path, const LibrarySearch& search, const Library* loader) {
  Library library{.name = path, .needed_by = loader != nullptr ? loader->path : ""};
  auto linkage = search.open(path);
  if (!linkage) return library;
  // The kernel follows links to a program, so its $ORIGIN is the real folder; a library's is where it was found.
  library.path = linkage->is_program && loader == nullptr ? real_path(path).string() : path;
  library.linkage = std::move(*linkage);
  inherit_rpath(library, loader);
  return library;
}

Library resolve_library(const std::string& name, const Library& requester, const LibrarySearch& search) {
  Library library{.name = name, .needed_by = requester.path};
  const int machine = requester.linkage.machine != 0 ? requester.linkage.machine : elf_machine::host;
  for (const auto& [path, way] : candidates_for(name, requester, search)) {
    auto linkage = search.open(path);
    if (!linkage || linkage->machine != machine) continue;
    library.path = path;
    library.found_by = way;
    library.linkage = std::move(*linkage);
    inherit_rpath(library, &requester);
    break;
  }
  return library;
}

std::vector<Library> load_order(const Library& root, const LibrarySearch& search) {
  std::vector<Library> order{root};
  std::set<std::string> loaded{root.name, root.linkage.soname};
  constexpr std::size_t most_libraries = 10'000;
  for (std::size_t index = 0; index < order.size() && order.size() < most_libraries; ++index) {
    for (const std::string& name : Strings(order[index].linkage.needed)) {
      if (!loaded.insert(name).second) continue;
      order.push_back(resolve_library(name, order[index], search));
      loaded.insert(order.back().linkage.soname);
    }
  }
  return order;
}

std::multimap<std::string, std::string> parse_loader_cache(std::string_view content) {
  // Before glibc 2.32 a table in an older format comes first. Offsets count from the newer header.
  const auto start = content.find("glibc-ld.so.cache1.1");
  if (start == std::string_view::npos) return {};
  const Bytes cache(content.substr(start));
  constexpr std::uint64_t header_size = 48;
  constexpr std::uint64_t entry_size = 24;
  std::multimap<std::string, std::string> paths;
  try {
    const Bytes entries = cache.part(header_size, cache.u32(20) * entry_size);
    for (std::uint64_t at = 0; at < entries.size(); at += entry_size) {
      if (entries.u64(at + 16) != 0) continue;
      paths.emplace(cache.c_string(entries.u32(at + 4)), cache.c_string(entries.u32(at + 8)));
    }
  } catch (const Error&) {
    return {};
  }
  return paths;
}

}  // namespace glowplug
