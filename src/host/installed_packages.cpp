#include "host/installed_packages.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace glowplug {
namespace {

bool is_condas(const fs::path& record) {
  return record.extension() == ".json";
}

InstalledPackage read_conda_record(const fs::path& record) {
  InstalledPackage installed{.record = record};
  try {
    installed.package = parse_conda_index(try_read_file(record).value_or("{}"), &installed.files);
  } catch (const Error& error) {
    throw Error(record.native() + ": " + error.what());
  }
  for (std::string& file : installed.files) file = record.parent_path().parent_path() / file;
  return installed;
}

// "2.16" is "2.16.0".
std::string_view without_last_zeros(std::string_view version) {
  while (version.ends_with(".0")) version.remove_suffix(2);
  return version;
}

}  // namespace

InstalledPackage read_dist_info(const fs::path& folder) {
  InstalledPackage installed{folder, parse_wheel_metadata(try_read_file(folder / "METADATA").value_or(""))};
  for (const std::string& line : split(try_read_file(folder / "RECORD").value_or(""), '\n')) {
    if (!trim(line).empty())
      installed.files.push_back(folder.parent_path().native() + "/" + line.substr(0, line.find(',')));
  }
  return installed;
}

// Where both have a record of a package, the one that installed it knows its libraries.
InstalledPackages::InstalledPackages(const PythonInstall& python) : modules_(python.modules) {
  for (const fs::path entry : python.search_path) {
    for (const std::string& name : list_folder(entry)) {
      if (!name.ends_with(".dist-info") || first_bytes(entry / name / "INSTALLER", 5) == "conda") continue;
      records_.emplace(normalised_name(name.substr(0, name.find('-'))), entry / name);
    }
  }
  for (const std::string& name : list_folder(python.prefix / "conda-meta")) {
    const Strings parts = split(name, '-');  // NAME-VERSION-BUILD.json
    if (parts.size() < 3) continue;
    records_.emplace(normalised_name(join({parts.begin(), parts.end() - 2}, "-")), python.prefix / "conda-meta" / name);
  }
}

const InstalledPackage* InstalledPackages::find(const std::string& name) {
  const auto record = records_.find(name);
  if (record == records_.end()) return nullptr;
  const fs::path& path = record->second;
  if (!read_.contains(name)) read_[name] = is_condas(path) ? read_conda_record(path) : read_dist_info(path);
  return &read_.at(name);
}

const InstalledPackage* InstalledPackages::provider_of(const std::string& module) {
  for (const auto& [name, record] : records_) {
    const std::string text = "\n" + try_read_file(is_condas(record) ? record : record / "RECORD").value_or("");
    if (contains(text, (is_condas(record) ? "site-packages/" : "\n") + module + "/__init__.py")) return find(name);
  }
  return nullptr;
}

const InstalledPackage* InstalledPackages::pinned_by(const Dependency& dependency) {
  if (dependency.is_condas || dependency.exact_version.empty()) return nullptr;
  const auto record = records_.find(dependency.name);
  if (record == records_.end() || is_condas(record->second)) return nullptr;
  const InstalledPackage* installed = find(dependency.name);
  return without_last_zeros(installed->package.version) == without_last_zeros(dependency.exact_version) ? installed
                                                                                                        : nullptr;
}

std::optional<InstalledPackages::Selection> InstalledPackages::select(const std::string& name) {
  const std::string module = lowercase(name) == "pytorch" ? "torch" : name;
  const InstalledPackage* root = find(normalised_name(module));
  if (root == nullptr) root = provider_of(module);
  if (root == nullptr) root = provider_of(lowercase(module));
  if (root == nullptr && !modules_.contains(module)) return std::nullopt;

  Selection selection;
  std::set<const InstalledPackage*> taken;
  if (root != nullptr) {
    const Dependency with_all_extras{.name = root->package.name, .extras = root->package.extras()};
    const auto package_named = [&](const Dependency& dependency) -> const PackageMetadata* {
      const InstalledPackage* installed = dependency.name == root->package.name ? root : find(dependency.name);
      if (installed != nullptr && taken.insert(installed).second) {
        std::ranges::copy(installed->files, std::back_inserter(selection.files));
        if (!is_condas(installed->record)) selection.dist_infos.push_back(installed->record);
      }
      return installed != nullptr ? &installed->package : nullptr;
    };
    with_all_they_need({with_all_extras}, package_named);
  }
  // An editable install, or one that only PYTHONPATH leads to, has no record of its files.
  if (const auto found = modules_.find(module);
      found != modules_.end() && std::ranges::count(selection.files, found->second.native()) == 0) {
    selection.files.push_back(found->second.stem() == "__init__" ? found->second.parent_path() : found->second);
  }
  selection.release = root != nullptr ? root->package.name + " " + root->package.version : selection.files.back();
  selection.dependencies = taken.size() - (root != nullptr ? 1 : 0);
  return selection;
}

}  // namespace glowplug
