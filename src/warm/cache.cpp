#include "warm/cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "host/filesystems.hpp"
#include "host/gpus.hpp"
#include "host/kernel_cache.hpp"
#include "host/state_folders.hpp"
#include "prepare/provision.hpp"
#include "profile/store.hpp"
#include "warm/carried_snapshots.hpp"

namespace glowplug::warm {
namespace {

// A keeper or a run may be adding to it meanwhile.
void remove_folder(const fs::path& folder) {
  std::error_code error;
  for (int attempt = 0; attempt < 10; ++attempt) {
    fs::remove_all(folder, error);
    if (!error) return;
  }
  throw Error(fmt::format("cannot remove {}: {}", printable(folder.native()), error.message()));
}

Stocks places(const Environment& environment) {
  const fs::path cache = cache_folder(environment);
  return {{"profile", cache / "profiles"},
          {"bytecode", cache / bytecode_subfolder},
          {"kernel", choose_kernel_cache(environment).folder}};
}

// The cache's folder, and any other that has some.
Stocks with_snapshots(Stocks stocks, const Store& store) {
  for (const Shelf& shelf : store.shelves()) {
    if (shelf.readers() == Shelf::Readers::this_machine || !shelf.names().empty())
      stocks.push_back({"snapshot", shelf.folder()});
  }
  return stocks;
}

bool is_entry_name(const std::string& kind, std::string_view name) {
  if (kind == "snapshot" || kind == "footprint") return is_snapshot_name(name);
  if (kind == "kernel") return is_kernel_file_name(name);
  const std::string_view ending = kind == "profile" ? ".json" : "";
  return name.ends_with(ending) && is_digest(name.substr(0, name.size() - ending.size()));
}

Strings entry_names(const Stock& place) {
  Strings names = place.kind == "kernel" ? kernel_file_names(place.folder) : list_folder(place.folder);
  std::erase_if(names, [&](const fs::path& name) {
    return place.kind == "snapshot" ? name.extension() != snapshot_ending || !is_snapshot_name(name.stem().native())
                                    : !is_entry_name(place.kind, name.native());
  });
  return names;
}

void count(Stock& stock, const std::string& name, std::uint64_t bytes) {
  if (name == "index") return;  // the driver's bookkeeping
  ++stock.entries;
  stock.bytes += bytes;
}

Stocks measured(Stocks stocks) {
  for (Stock& stock : stocks) {
    for (const auto& name : entry_names(stock)) {
      std::error_code error;
      const std::uint64_t bytes = fs::file_size(stock.folder / name, error);
      if (!error) count(stock, name, bytes);
    }
  }
  return stocks;
}

// The folder that stands for a module's install and Python version, such as /opt/env/lib/python3.12/site-packages.
std::string install_of(const fs::path& module) {
  for (fs::path folder = module.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    const std::string name = folder.filename();
    if (name.ends_with("-packages") || name.starts_with("python3.")) return folder;
  }
  return module.parent_path();
}

// Marshalled code names its source as a string with a length of one byte, or of four, before it.
std::string source_named_in(std::string_view code) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(code[at]); };
  for (auto at = code.find('/', 5); at != std::string_view::npos; at = code.find('/', at + 1)) {
    const bool is_short = (byte(at - 2) & 0x5f) == 'Z';
    const bool is_long = byte(at - 1) == 0 && byte(at - 2) == 0;
    const std::string_view text = code.substr(at, is_long ? byte(at - 4) + byte(at - 3) * 256 : byte(at - 1));
    const bool is_installed = contains(text, "-packages/") || contains(text, "/python3.");
    if ((is_short || is_long) && is_installed && text.ends_with(".py") && !contains(text, {"\0", 1}))
      return std::string(text);
  }
  return "";
}

std::string install_needed_by(const std::string& kind, std::string_view content) {
  if (kind == "bytecode") return install_of(source_named_in(content));
  const auto profile = kind == "profile" ? decode_profile(content) : std::nullopt;
  if (!profile || profile->files.empty()) return "";
  const auto package =
      std::ranges::find_if(profile->files, [](const auto& file) { return contains(file, "-packages/"); });
  const auto module = std::ranges::find_if(profile->files, [](const auto& file) { return file.ends_with(".py"); });
  if (package != profile->files.end()) return install_of(*package);
  return module != profile->files.end() ? install_of(*module) : "";
}

GpuSetup setup_of_this_machine() {
  const GpuSurvey survey = survey_gpus();
  std::set<std::string> gpus;
  for (const Gpu& gpu : survey.gpus) gpus.insert(fmt::format("sm_{}", gpu.capability));
  return {survey.driver_version, {gpus.begin(), gpus.end()}};
}

std::string why_kernels_do_not_fit(const GpuSetup& theirs, const GpuSetup& ours) {
  if (ours.gpus.empty()) return "this machine has no GPU";
  if (theirs.gpus.empty()) return "exported from a machine with no GPU, so made for an unknown one";
  if (theirs.driver != ours.driver)
    return fmt::format("compiled by driver {}, and this is {}", theirs.driver, ours.driver);
  if (std::ranges::find_first_of(theirs.gpus, ours.gpus) != theirs.gpus.end()) return "";
  return fmt::format("compiled for {}, and this is {}", join(theirs.gpus, " and "), join(ours.gpus, " and "));
}

class Importer {
 public:
  Importer(const fs::path& file, const Environment& environment)
      : bundle_(file),
        environment_(environment),
        kernels_(choose_kernel_cache(environment)),
        result_{.taken = places(environment)} {
    for (const BundleEntry& entry : bundle_.entries()) {
      if ((is_about_a_snapshot(entry) || place_of(entry) != nullptr) && !is_entry_name(entry.kind, entry.name)) {
        throw Error(fmt::format("it is damaged: '{}' cannot be the name of a {}", printable(entry.name), entry.kind));
      }
    }
  }

  Imported run() {
    bool takes_kernels = std::ranges::count(bundle_.entries(), "kernel", &BundleEntry::kind) > 0;
    if (takes_kernels) why_no_kernels_ = why_kernels_do_not_fit(bundle_.setup(), setup_of_this_machine());
    takes_kernels = takes_kernels && why_no_kernels_.empty();
    if (takes_kernels) prepare_kernel_cache(kernels_, environment_);
    for (const char* name : {"profiles", bytecode_subfolder}) private_subfolder(cache_folder(environment_), name);
    for (std::span<const BundleEntry> rest = bundle_.entries(); !rest.empty();) {
      const BundleEntry& entry = rest.front();
      const auto is_of_another = [&](const BundleEntry& each) {
        return each.kind != entry.kind || each.name != entry.name;
      };
      const auto pieces = rest.first(std::ranges::find_if(rest, is_of_another) - rest.begin());
      rest = rest.subspan(pieces.size());
      const std::string why = why_left(entry);
      if (why.empty())
        is_about_a_snapshot(entry) ? import_snapshot_file(bundle_, pieces, environment_, result_) : take(entry);
      const bool is_counted = is_about_a_snapshot(entry) ? entry.kind == "snapshot" : entry.name != "index";
      if (!why.empty() && is_counted) ++result_.left[{entry.kind, why}];
    }
    if (takes_kernels) note_size(kernels_, environment_);
    if (takes_kernels) result_.variables = variables_for(kernels_, environment_);
    return result_;
  }

 private:
  Stock* place_of(const BundleEntry& entry) {
    const auto place = std::ranges::find(result_.taken, entry.kind, &Stock::kind);
    return place != result_.taken.end() ? &*place : nullptr;
  }

  std::string why_left(const BundleEntry& entry) {
    if (place_of(entry) == nullptr && !is_about_a_snapshot(entry))
      return "this version of glowplug does not know that kind";
    if (!entry.build.empty() && entry.build != own_build()) return "made by another build of glowplug";
    if (entry.kind == "kernel") return why_no_kernels_;
    if (entry.needs.empty()) return "";
    std::error_code ignored;
    if (!has_install_.contains(entry.needs)) has_install_[entry.needs] = fs::is_directory(entry.needs, ignored);
    return has_install_[entry.needs] ? ""
                                     : fmt::format("made for the Python install {}, which is not here", entry.needs);
  }

  void take(const BundleEntry& entry) {
    Stock& place = *place_of(entry);
    if (fs::exists(fs::symlink_status(place.folder / entry.name))) {
      if (entry.name != "index") ++result_.already_here;
      return;
    }
    if (entry.kind == "kernel") {
      add_kernel_file(place.folder, entry.name, bundle_.content_of(entry));
    } else {
      write_file_atomically(place.folder / entry.name, bundle_.content_of(entry));
    }
    count(place, entry.name, entry.size);
  }

  BundleReader bundle_;
  const Environment& environment_;
  KernelCache kernels_;
  Imported result_;
  std::string why_no_kernels_;
  std::map<std::string, bool> has_install_;
};

}  // namespace

Stocks show_cache(const Environment& environment) {
  return measured(with_snapshots(places(environment), Store(environment)));
}

Stocks export_cache(const fs::path& file, bool takes_snapshots, const Environment& environment) {
  Stocks stocks = places(environment);
  BundleWriter bundle(file, setup_of_this_machine());
  for (Stock& stock : stocks) {
    for (const auto& name : entry_names(stock)) {
      const auto content = try_read_file(stock.folder / name);
      if (!content) continue;  // evicted meanwhile
      bundle.add({.kind = stock.kind, .name = name, .needs = install_needed_by(stock.kind, *content)}, *content);
      count(stock, name, content->size());
    }
  }
  if (takes_snapshots) stocks.push_back(export_snapshots(bundle, environment));
  bundle.finish();
  return stocks;
}

Imported import_cache(const fs::path& file, const Environment& environment) {
  std::optional<Importer> importer;
  try {
    importer.emplace(file, environment);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}. Nothing was imported.", printable(file.native()), error.what()));
  }
  return importer->run();
}

Stocks clear_cache(const Environment& environment) {
  const fs::path cache = cache_folder(environment);
  Stocks own = places(environment);
  own.back().folder = cache / "jit";
  const Store store(environment);
  own = measured(with_snapshots(own, store));
  std::erase_if(own, [](const Stock& stock) {
    return stock.kind == "snapshot" && stock.entries > 0 && !can_write_in(stock.folder);
  });
  const bool has_cache = fs::exists(fs::symlink_status(cache));
  if (has_cache) make_private_folder(cache);  // refuses a link or someone else's folder
  for (const Shelf& shelf : store.shelves()) shelf.drop_all();
  if (!has_cache) return own;
  for (const Stock& stock : own) {
    if (stock.kind != "snapshot") remove_folder(stock.folder);
  }
  for (const char* name : {warmed_subfolder, history_subfolder, "building", "jax-1", "triton", "cupy"})
    remove_folder(cache / name);
  return own;
}

Stocks clear_command(const Request& request, const Environment& environment) {
  const Stocks folders = with_snapshots({places(environment).front()}, Store(request.invocation));
  Stocks removed = measured(folders);
  forget_command(request);
  const Stocks left = measured(folders);
  for (std::size_t index = 0; index < removed.size(); ++index) {
    removed[index].entries -= std::min(removed[index].entries, left[index].entries);
    removed[index].bytes -= std::min(removed[index].bytes, left[index].bytes);
  }
  return removed;
}

}  // namespace glowplug::warm
