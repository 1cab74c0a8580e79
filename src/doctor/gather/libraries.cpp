#include <algorithm>
#include <array>
#include <set>

#include "base/process.hpp"
#include "binary/verdict.hpp"
#include "doctor/gather/gpu_code.hpp"
#include "doctor/gather/parts.hpp"
#include "host/library_resolution.hpp"

namespace glowplug::doctor {
namespace {

using Libraries = std::vector<Library>;

bool is_nvidias(std::string_view name) {
  constexpr std::array stems{"libcudart",   "libcublas", "libcudnn",     "libcufft", "libcurand", "libcusolver",
                             "libcusparse", "libnccl",   "libnvJitLink", "libnvrtc", "libnpp"};
  return std::ranges::any_of(stems, [&](const char* stem) { return name.starts_with(stem); });
}

// Adds what opening `root` would load. A name that is loaded already is not looked for again.
void load(const Library& root, const LibrarySearch& search, Libraries& loaded) {
  if (!root.is_found()) return;
  for (Library& library : load_order(root, search)) {
    const auto same = std::ranges::find_if(loaded, [&](const Library& each) {
      return each.name == library.name || (each.is_found() && each.linkage.soname == library.name);
    });
    if (same == loaded.end()) {
      loaded.push_back(std::move(library));
    } else if (!same->is_found()) {
      *same = std::move(library);
    }
  }
}

// cuDNN opens its own parts, which hold the kernels.
void load_cudnn_parts(const LibrarySearch& search, Libraries& loaded) {
  const auto found =
      std::ranges::find_if(loaded, [](const Library& each) { return each.name.starts_with("libcudnn.so."); });
  if (found == loaded.end() || !found->is_found()) return;
  const std::string suffix = found->name.substr(found->name.find('.'));
  Libraries parts;
  for (const auto& name : list_folder(fs::path(found->path).parent_path())) {
    if (name.starts_with("libcudnn_") && name.ends_with(suffix)) parts.push_back(resolve_library(name, *found, search));
  }
  for (const Library& part : parts) load(part, search, loaded);
}

Strings nvidia_wheel_folders(const PythonInstall& python) {
  Strings folders;
  for (const fs::path entry : python.search_path) {
    for (const auto& name : list_folder(entry / "nvidia")) folders.push_back(entry / "nvidia" / name / "lib");
  }
  return folders;
}

void load_torch(const Facts& facts, const Library& interpreter, LibrarySearch search, Libraries& loaded) {
  const fs::path folder = facts.packages.front().imported.path;
  // torch falls back on NVIDIA's wheels. From 2.6 it also opens them ahead of everything but the runtime.
  const Strings wheels = nvidia_wheel_folders(*facts.python);
  search.default_folders.insert(search.default_folders.end(), wheels.begin(), wheels.end());
  load(open_library(folder / "lib/libtorch_global_deps.so", search, &interpreter), search, loaded);
  if (contains(try_read_file(folder / "__init__.py").value_or(""), "/proc/self/maps")) {
    search.library_path.insert(search.library_path.begin(), wheels.begin(), wheels.end());
  }
  for (const auto& name : list_folder(folder)) {
    if (!name.starts_with("_C.") || !name.ends_with(".so")) continue;
    load(open_library(folder / name, search, &interpreter), search, loaded);
  }
  load_cudnn_parts(search, loaded);
}

Libraries load_everything(const Facts& facts, const Request& request, const Environment& environment) {
  const LibrarySearch search = LibrarySearch::of_this_machine(environment);
  Libraries loaded;
  std::string preloads = environment.text("LD_PRELOAD");
  std::ranges::replace(preloads, ':', ' ');
  for (const auto& name : words(preloads)) load(resolve_library(name, {}, search), search, loaded);
  Library program;
  if (!request.command.empty()) program = open_library(find_program(request.command.front(), environment), search);
  load(program, search, loaded);
  if (facts.python) program = open_library(facts.python->executable, search);
  load(program, search, loaded);
  if (facts.torch) load_torch(facts, program, search, loaded);
  if (std::ranges::count(loaded, "libcuda.so.1", &Library::name) == 0) {
    loaded.push_back(resolve_library("libcuda.so.1", program, search));
  }
  return loaded;
}

std::string name_of_library(const Library& library) {
  return library.linkage.soname.empty() ? fs::path(library.name).filename().native() : library.linkage.soname;
}

// Two releases of a library never have the same size, and reading both would take seconds.
bool differ(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return fs::file_size(one, ignored) != fs::file_size(other, ignored);
}

ChosenLibrary describe(const Library& library, const Environment& environment, const Libraries& unaided) {
  ChosenLibrary chosen{.name = name_of_library(library), .path = library.path, .needed_by = library.needed_by};
  if (!library.is_found()) return chosen;
  chosen.path = chosen.path.lexically_normal();
  chosen.real = real_path(library.path);
  chosen.through = override_to(environment, "LD_PRELOAD", library.path);
  if (!chosen.through && library.found_by == FoundBy::library_path) {
    chosen.through = override_to(environment, "LD_LIBRARY_PATH", fs::path(library.path).parent_path());
  }
  const auto own = std::ranges::find(unaided, chosen.name, name_of_library);
  const bool is_the_installs = own != unaided.end() && own->is_found() && own->found_by < FoundBy::cache;
  if (chosen.through && is_the_installs && differ(own->path, library.path)) {
    chosen.displaced = fs::path(own->path).lexically_normal();
  }
  return chosen;
}

// Extension modules at the top of site-packages and of each package: torchvision's, OpenCV's, FlashAttention's.
std::vector<CodeFile> installed_extensions(const PythonInstall& python, Instant deadline) {
  std::vector<CodeFile> files;
  const auto add_if_extension = [&](const fs::path& path, const std::string& distribution) {
    if (path.extension() != ".so" || path.filename().native().starts_with("lib")) return;
    files.push_back({.path = path, .role = CodeFile::Role::extension, .distribution = distribution});
  };
  for (const fs::path entry : python.search_path) {
    if (entry == python.standard_library || entry.filename() == "lib-dynload") continue;
    const bool is_script_folder = entry == python.search_path.front();  // its folders may hold millions of files
    for (const auto& name : list_folder(entry)) {
      add_if_extension(entry / name, split(name, '.').front());
      if (is_script_folder || contains(name, ".") || now() > deadline) continue;
      for (const auto& inner : list_folder(entry / name)) add_if_extension(entry / name / inner, name);
    }
  }
  return files;
}

std::vector<CodeFile> files_with_code(const Facts& facts, const Libraries& loaded, Instant deadline) {
  std::vector<CodeFile> files;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& path, CodeFile::Role role, const std::string& distribution) {
    const fs::path real = real_path(path);
    if (is_optional_library(path.native()) || path.filename().native().starts_with("libcuda.") ||
        !seen.insert(real).second)
      return;
    files.push_back({.path = real, .role = role, .distribution = distribution});
  };
  for (const Library& library : loaded) {
    const bool comes_with_torch = facts.torch && !library.linkage.is_program;
    if (library.is_found()) add(library.path, CodeFile::Role::essential, comes_with_torch ? "torch" : "");
  }
  // A run shows which extensions matter, unless it did not get far enough.
  const bool is_known = facts.run && facts.run->exit_status == 0 && !facts.run->was_cut_short;
  if (facts.run) {
    for (const auto& path : facts.run->libraries) {
      std::error_code ignored;
      if (fs::exists(path, ignored)) add(path, is_known ? CodeFile::Role::extension : CodeFile::Role::essential, "");
    }
  }
  if (facts.python && !is_known) {
    for (const auto& path : libraries_of_framework(facts))
      add(path, CodeFile::Role::essential, facts.packages.front().name);
    for (const CodeFile& file : installed_extensions(*facts.python, deadline))
      add(file.path, file.role, file.distribution);
  }
  return files;
}

}  // namespace

LibraryFacts find_libraries(const Facts& facts, const Request& request, Instant deadline) {
  const Libraries loaded = load_everything(facts, request, facts.environment);
  Environment plain = facts.environment;
  plain.unset("LD_LIBRARY_PATH");
  plain.unset("LD_PRELOAD");
  const Libraries unaided =
      plain.entries() == facts.environment.entries() ? Libraries() : load_everything(facts, request, plain);

  LibraryFacts libraries{.code = files_with_code(facts, loaded, deadline),
                         .cuda_version = facts.torch ? facts.torch->cuda_version : 0};
  for (const Library& library : loaded) {
    const std::string name = name_of_library(library);
    if (name == "libcuda.so.1") {
      if (libraries.libcuda.name.empty()) libraries.libcuda = describe(library, facts.environment, {});
    } else if (!library.is_found()) {
      libraries.missing.push_back(describe(library, facts.environment, {}));
    } else if (is_nvidias(name)) {
      libraries.cuda.push_back(describe(library, facts.environment, unaided));
    }
  }
  return libraries;
}

}  // namespace glowplug::doctor
