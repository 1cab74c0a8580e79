#include <algorithm>
#include <map>
#include <set>

#include "binary/cuda_releases.hpp"
#include "doctor/gather/parts.hpp"
#include "host/filesystems.hpp"

namespace glowplug::doctor {
namespace {

using Listings = std::map<fs::path, Strings>;  // of sys.path's entries

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The quoted value in `name = '1.0'` or `name: Optional[str] = "1.0"`; empty for None.
std::optional<std::string> assigned_text(const std::string& source, const std::string& name) {
  for (const auto& line : split(source, '\n')) {
    if (!line.starts_with(name + " ") && !line.starts_with(name + ":") && !line.starts_with(name + "=")) continue;
    const auto open = line.find_first_of("'\"");
    return open == std::string::npos ? "" : line.substr(open + 1, line.find(line[open], open + 1) - open - 1);
  }
  return std::nullopt;
}

std::string normalised(std::string_view name) {
  std::string text = lowercase(name);
  std::ranges::replace(text, '-', '_');
  return text;
}

// "torch-2.11.0+cu130.dist-info" or "torch-0.1.12-py2.7.egg-info"; CuPy's are named as "cupy_cuda12x".
std::vector<Record> records_in(const fs::path& entry, const Strings& listing, std::string_view name) {
  std::vector<Record> records;
  for (const fs::path file : listing) {
    if (file.extension() != ".dist-info" && file.extension() != ".egg-info") continue;
    const Strings parts = split(file.stem().native(), '-');
    const std::string own = normalised(parts[0]);
    if (parts.size() > 1 && (own == normalised(name) || (name == "cupy" && own.starts_with("cupy_cuda"))))
      records.push_back({entry / file, parts[0], parts[1]});
  }
  return records;
}

// "pytorch-2.1.0-py3.11_cuda12.1_0.json"
std::optional<Record> conda_record(const fs::path& folder, const Strings& listing, const std::string& package) {
  const std::string name = package == "torch" ? "pytorch" : package;
  for (const auto& file : listing) {
    const Strings parts = split(file, '-');
    if (parts.size() == 3 && parts[0] == name) return Record{folder / file, name, parts[1]};
  }
  return std::nullopt;
}

Copy describe_copy(const Facts& facts, const fs::path& path, const Listings& listings) {
  using Origin = Copy::Origin;
  const PythonInstall& python = *facts.python;
  const fs::path entry = path.parent_path();
  Copy copy{.path = path,
            .version = assigned_text(try_read_file(path / "version.py").value_or(""), "__version__").value_or("")};
  if (copy.version.empty() && listings.contains(entry)) {
    const auto records = records_in(entry, listings.at(entry), path.stem().native());
    if (records.size() == 1) copy.version = records.front().version;
  }
  const bool is_site = entry.filename().native().ends_with("-packages");
  const auto through = override_to(facts.environment, "PYTHONPATH", entry);
  if (is_site && entry != python.user_site && entry.native().starts_with((python.prefix / "").native())) {
    copy.origin = Origin::environment;
  } else if (through) {
    copy.origin = Origin::python_path;
    copy.through = *through;
  } else if (entry == python.user_site) {
    copy.origin = Origin::user_site;
  } else if (entry == python.search_path.front()) {
    copy.origin = Origin::script_folder;
  } else {
    copy.origin = is_site ? Origin::other_environment : Origin::linked;
  }
  return copy;
}

Package describe_package(const Facts& facts, const std::string& name, const Listings& listings) {
  const fs::path file = facts.python->modules.at(name);
  const fs::path path = file.stem() == "__init__" ? file.parent_path() : file;
  Package package{.name = name, .imported = describe_copy(facts, path, listings)};
  if (const auto own = listings.find(path.parent_path()); own != listings.end()) {
    package.records = records_in(own->first, own->second, name);
  }
  std::set<fs::path> seen{real_path(path)};
  for (const fs::path entry : facts.python->search_path) {
    if (!std::ranges::binary_search(listings.at(entry), name) || !is_present(entry / name / "__init__.py")) continue;
    if (seen.insert(real_path(entry / name)).second)
      package.hidden.push_back(describe_copy(facts, entry / name, listings));
  }
  return package;
}

// "Requires-Dist: nvidia-cudnn-cu13==9.19.0.56; platform_system == ...", or with " (==9.19.0.56)".
std::vector<Pin> pins_of(const Record& record, const Facts& facts, const Listings& listings) {
  std::vector<Pin> pins;
  for (const auto& line : split(try_read_file(record.path / "METADATA").value_or(""), '\n')) {
    if (!line.starts_with("Requires-Dist: nvidia-")) continue;
    std::string requirement = split(line, ';').front();
    if (!contains(requirement, "==")) continue;
    std::ranges::replace_if(requirement, [](char letter) { return contains("=()", {&letter, 1}); }, ' ');
    const Strings parts = words(requirement);
    if (parts.size() != 3) continue;
    Pin pin{.name = parts[1], .wanted = parts[2]};
    for (const fs::path entry : facts.python->search_path) {
      const auto records = records_in(entry, listings.at(entry), pin.name);
      if (pin.installed.empty() && !records.empty()) pin.installed = records.front().version;
    }
    pins.push_back(pin);
  }
  return pins;
}

std::optional<TorchBuild> describe_torch(const Facts& facts, const Package& torch, const Listings& listings) {
  const auto source = try_read_file(torch.imported.path / "version.py");
  if (!source) return std::nullopt;
  const auto cuda = assigned_text(*source, "cuda");
  const Version version = leading_version(cuda.value_or(""));
  const bool is_for_other_gpus =
      !assigned_text(*source, "hip").value_or("").empty() || !assigned_text(*source, "xpu").value_or("").empty();
  return TorchBuild{
      .cuda_version = cuda_number(version),
      .is_cpu_only = cuda == "" && !is_for_other_gpus,
      .pins = torch.records.size() == 1 ? pins_of(torch.records.front(), facts, listings) : std::vector<Pin>()};
}

// One file that every import of the package runs stands for it: a healthy install may lack the rest.
void note_bytecode(Facts& facts, const std::string& name, const fs::path& source) {
  if (source.extension() != ".py" || !is_present(source)) return;
  const fs::path bytecode = bytecode_path(*facts.python, source);
  const bool is_current = has_current_bytecode(*facts.python, source);
  facts.bytecode.push_back({.name = name,
                            .folder = source.parent_path(),
                            .is_current = is_current,
                            .is_stale = !is_current && is_present(bytecode),
                            .can_write = can_write_in(bytecode.parent_path())});
}

}  // namespace

Strings gpu_package_names() {
  return {"torch", "jax", "tensorflow", "cupy", "triton", "numba"};
}

std::optional<Override> override_to(const Environment& environment, const std::string& variable,
                                    const fs::path& place) {
  std::string value = environment.text(variable);
  if (value.empty()) return std::nullopt;
  if (variable == "LD_PRELOAD") std::ranges::replace(value, ' ', ':');
  Override through{.variable = variable, .is_whole_value = true};
  const fs::path wanted = real_path(place);
  for (const auto& entry : split(value, ':')) {
    if (real_path(entry.empty() ? "." : entry) == wanted) {
      through.entries.push_back(entry);
    } else {
      through.is_whole_value = false;
    }
  }
  return through.entries.empty() ? std::nullopt : std::optional(through);
}

void find_packages(Facts& facts) {
  const PythonInstall& python = *facts.python;
  Listings listings;
  for (const auto& entry : python.search_path) listings[entry] = list_folder(entry);
  const Strings conda_files = list_folder(python.prefix / "conda-meta");
  facts.in_conda_environment = !conda_files.empty();
  for (const auto& name : gpu_package_names()) {
    if (!python.modules.contains(name)) continue;
    Package& package = facts.packages.emplace_back(describe_package(facts, name, listings));
    package.conda_record = conda_record(python.prefix / "conda-meta", conda_files, name);
    if (name == "torch") facts.torch = describe_torch(facts, package, listings);
  }
  if (!facts.packages.empty() && !facts.packages.front().imported.path.has_extension()) {
    note_bytecode(facts, facts.packages.front().name, python.modules.at(facts.packages.front().name));
  }
  note_bytecode(facts, "the standard library", python.standard_library / "functools.py");
}

}  // namespace glowplug::doctor
