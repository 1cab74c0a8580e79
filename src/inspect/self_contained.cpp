#include "inspect/self_contained.hpp"

#include <algorithm>

#include "inspect/bundling.hpp"
#include "inspect/known_libraries.hpp"
#include "inspect/shortfall.hpp"

namespace glowplug::inspect {
namespace {

std::vector<std::int64_t> numbers_of(std::string_view version) {
  std::vector<std::int64_t> numbers;
  for (const std::string& part : split(version, '.')) numbers.push_back(parse_integer(part).value_or(0));
  return numbers;
}

void raise_to(std::string& least, std::string_view version) {
  if (numbers_of(version) > numbers_of(least)) least = version;
}

std::string least_symbol_version(const Shipment& shipment, std::string_view prefix) {
  std::string least;
  for (const ShippedFile& file : shipment.files) {
    for (const auto& [library, versions] : file.linkage.versions) {
      for (const std::string_view version : versions) {
        if (!version.starts_with(prefix)) continue;
        raise_to(least, version == "GLIBC_ABI_DT_RELR" ? "2.36" : version.substr(prefix.size()));
      }
    }
  }
  return least;
}

// The newest CUDA that anything was built with, by its images or by the runtime that it links to.
Version newest_toolkit(const Shipment& shipment, const Result& result) {
  Version newest;
  for (const FileResult& file : result.files) newest = std::max(newest, file.toolkit);
  for (const ShippedFile& file : shipment.files) {
    for (const std::string& name : file.linkage.needed) {
      constexpr std::string_view runtime = "libcudart.so.";
      if (name.starts_with(runtime)) newest = std::max(newest, leading_version(name.substr(runtime.size())));
    }
  }
  return newest;
}

std::string least_driver(Version toolkit, const Result& result) {
  std::string least = least_driver_for_toolkit(toolkit);
  for (const FileResult& file : result.files) {
    for (const Judgement& judgement : file.judgements) {
      if (!file.is_optional && !result.is_matrix) raise_to(least, judgement.least_driver);
    }
  }
  return least;
}

void add(std::vector<NeededLibrary>& libraries, const Shortfall& shortfall) {
  auto library = std::ranges::find(libraries, shortfall.name, &NeededLibrary::name);
  if (library == libraries.end()) {
    const bool is_among_inputs = shortfall.unreached != nullptr;
    library = libraries.insert(std::ranges::upper_bound(libraries, shortfall.name, {}, &NeededLibrary::name),
                               {.name = shortfall.name,
                                .supplied_by = shortfall.supplied_by,
                                .found_at = is_among_inputs ? shortfall.unreached->path : shortfall.local_copy,
                                .is_among_inputs = is_among_inputs});
  }
  if (std::ranges::count(library->needed_by, shortfall.needed_by) == 0)
    library->needed_by.push_back(shortfall.needed_by);
}

}  // namespace

LibrarySearch build_machine_search(const Environment& environment) {
  LibrarySearch search = LibrarySearch::of_this_machine(environment);
  for (const std::string& home : {environment.text("CUDA_HOME"), environment.text("CUDA_PATH"),
                                  environment.text("CONDA_PREFIX"), std::string("/usr/local/cuda")}) {
    if (!home.empty()) search.default_folders.insert(search.default_folders.end(), {home + "/lib64", home + "/lib"});
  }
  return search;
}

SelfContainment check_self_containment(const Shipment& shipment, const Result& result, const LibrarySearch& here,
                                       InstalledPackages& installed) {
  const std::vector<Shortfall> shortfalls = find_shortfalls(shipment, here, installed);
  const Version toolkit = newest_toolkit(shipment, result);
  SelfContainment report{.least_glibc = least_symbol_version(shipment, "GLIBC_"),
                         .least_driver = least_driver(toolkit, result),
                         .commands = bundling_commands(shipment, shortfalls, toolkit.major_part)};
  const auto is_cxx_library = [](const ShippedFile& file) { return file.linkage.soname == "libstdc++.so.6"; };
  if (std::ranges::none_of(shipment.files, is_cxx_library)) {
    report.least_glibcxx = least_symbol_version(shipment, "GLIBCXX_");
  }
  for (const Shortfall& shortfall : shortfalls) {
    if (!comes_with_driver(shortfall.name))
      add(shortfall.supplied_by.empty() ? report.missing : report.declared, shortfall);
  }
  return report;
}

}  // namespace glowplug::inspect
