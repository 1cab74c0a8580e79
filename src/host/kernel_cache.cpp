#include "host/kernel_cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

std::string size_note_name(const KernelCache& cache) {
  return "size-" + digest(cache.folder.native());
}

std::uint64_t noted_size(const KernelCache& cache, const Environment& environment) {
  const auto note = try_read_file(cache_folder(environment) / warmed_subfolder / size_note_name(cache));
  return parse_integer(note.value_or("")).value_or(0);
}

}  // namespace

KernelCache choose_kernel_cache(const Environment& environment) {
  const CachePlace usual = find_jit_cache(environment).place;
  if (!environment.text("CUDA_CACHE_PATH").empty() || (usual.is_writable && !usual.remote))
    return {usual.folder, usual.folder};
  const std::string why = usual.remote ? "is on " + *usual.remote : "cannot be written";
  return {cache_folder(environment) / "jit", usual.folder, usual.folder.empty() ? "needs HOME, which is unset" : why};
}

void prepare_kernel_cache(const KernelCache& cache, const Environment& environment) {
  if (cache.why_moved.empty()) {
    std::error_code ignored;
    fs::create_directories(cache.folder, ignored);
    if (examine_cache_place(cache.folder).is_writable) return;
    throw Error(
        fmt::format("the JIT cache {} cannot be written. Set CUDA_CACHE_PATH to a folder that can, or unset it.",
                    printable(cache.folder.native())));
  }
  private_subfolder(cache_folder(environment), "jit");
  // Once only: a remote folder is slow to list, and the copy is the one in use from then on.
  if (cache.usual_folder.empty() || !list_folder(cache.folder).empty()) return;
  for (const auto& name : kernel_file_names(cache.usual_folder)) {
    if (const auto content = try_read_file(cache.usual_folder / name)) add_kernel_file(cache.folder, name, *content);
  }
}

bool is_kernel_file_name(std::string_view name) {
  const Strings parts = split(name, '/');
  const bool is_hexadecimal = name.find_first_not_of("0123456789abcdef/") == std::string_view::npos;
  return name == "index" || (is_hexadecimal && parts.size() == 3 && parts[0].size() == 1 && parts[1].size() == 1 &&
                             !parts[2].empty() && parts[2].size() <= 128);
}

Strings kernel_file_names(const fs::path& folder) {
  Strings names;
  for (const auto& first : list_folder(folder)) {
    if (first == "index") names.push_back(first);
    for (const auto& second : first.size() == 1 ? list_folder(folder / first) : Strings()) {
      for (const auto& last : list_folder(folder / first / second))
        names.push_back(fmt::format("{}/{}/{}", first, second, last));
    }
  }
  std::erase_if(names, [](const auto& name) { return !is_kernel_file_name(name); });
  return names;
}

bool add_kernel_file(const fs::path& folder, const std::string& name, std::string_view content) {
  const fs::path path = folder / name;
  if (name != "index") {
    for (const fs::path& level : {path.parent_path().parent_path(), path.parent_path()}) {
      std::error_code ignored;
      fs::create_directory(level, ignored);
      if (!fs::is_directory(fs::symlink_status(level)))
        throw Error("cannot use " + printable(level.native()) + " as a folder");
    }
  }
  if (fs::exists(fs::symlink_status(path))) return false;
  write_file_atomically(path, content);
  return true;
}

void note_size(const KernelCache& cache, const Environment& environment) {
  write_file_atomically(private_subfolder(cache_folder(environment), warmed_subfolder) / size_note_name(cache),
                        std::to_string(bytes_in({.place = {.folder = cache.folder}})));
}

std::map<std::string, std::optional<std::string>> variables_for(const KernelCache& cache,
                                                                const Environment& environment) {
  std::map<std::string, std::optional<std::string>> variables;
  const JitCache bare = find_jit_cache(environment);
  if (!cache.why_moved.empty()) variables["CUDA_CACHE_PATH"] = cache.folder;
  if (bare.is_disabled) variables["CUDA_CACHE_DISABLE"] = std::nullopt;
  // With room to spare, since the next thing that is compiled would evict these.
  if (bare.limit_bytes < JitCache::largest_limit && noted_size(cache, environment) > bare.limit_bytes / 4 * 3) {
    variables["CUDA_CACHE_MAXSIZE"] = std::to_string(JitCache::largest_limit);
  }
  return variables;
}

bool may_have_gpu(const Environment& environment) {
  Strings signs{"/dev/nvidiactl", "/dev/dxg"};
  for (const auto& folder : split(environment.text("LD_LIBRARY_PATH"), ':')) {
    if (!folder.empty()) signs.push_back(folder + "/libcuda.so.1");
  }
  return std::ranges::any_of(signs, [](const auto& path) { return ::access(path.c_str(), F_OK) == 0; });
}

void provide_kernel_cache(Environment& environment) {
  if (!may_have_gpu(environment) || is_driver_switch_on(environment, "CUDA_CACHE_DISABLE")) return;
  try {
    const KernelCache cache = choose_kernel_cache(environment);
    if (!cache.why_moved.empty()) prepare_kernel_cache(cache, environment);
    for (const auto& [name, value] : variables_for(cache, environment)) {
      if (value) environment.set(name, *value);
    }
  } catch (const std::exception&) {
    return;  // no worse than without us
  }
}

}  // namespace glowplug
