#include "inspect/packages.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/json.hpp"
#include "binary/cuda_releases.hpp"

namespace glowplug::inspect {
namespace {

struct CudaLibrary {
  std::string_view prefix;  // of the file's name, after "lib"
  std::string_view pypi;    // "-cu11" or "-cu12" follows before CUDA 13
  std::string_view conda;
  std::string_view extra;  // of PyPI's cuda-toolkit; empty if it is no part of the toolkit
  bool comes_with_torch;
  bool is_numbered_as_cuda;
};

// The first match counts.
constexpr auto cuda_libraries = std::to_array<CudaLibrary>({
    {"cudart", "nvidia-cuda-runtime", "cuda-cudart", "cudart", true, true},
    {"cublas", "nvidia-cublas", "libcublas", "cublas", true, true},
    {"nvblas", "nvidia-cublas", "libcublas", "cublas", true, true},
    {"cufft", "nvidia-cufft", "libcufft", "cufft", true, false},
    {"cufile", "nvidia-cufile", "libcufile", "cufile", true, false},
    {"cupti", "nvidia-cuda-cupti", "cuda-cupti", "cupti", true, true},
    {"curand", "nvidia-curand", "libcurand", "curand", true, false},
    {"cusolver", "nvidia-cusolver", "libcusolver", "cusolver", true, false},
    {"cusparseLt", "nvidia-cusparselt", "cusparselt", "", true, false},
    {"cusparse", "nvidia-cusparse", "libcusparse", "cusparse", true, false},
    {"nvrtc", "nvidia-cuda-nvrtc", "cuda-nvrtc", "nvrtc", true, true},
    {"nvJitLink", "nvidia-nvjitlink", "libnvjitlink", "nvjitlink", true, true},
    {"nvToolsExt", "nvidia-nvtx", "cuda-nvtx", "nvtx", true, false},
    {"npp", "nvidia-npp", "libnpp", "npp", false, true},
    {"nvjpeg.", "nvidia-nvjpeg", "libnvjpeg", "nvjpeg", false, true},
    {"cudnn", "nvidia-cudnn", "cudnn", "", true, false},
    {"nccl", "nvidia-nccl", "nccl", "", true, false},
    {"nvshmem", "nvidia-nvshmem", "libnvshmem3", "", true, false},
});

const CudaLibrary* cuda_library(std::string_view library) {
  if (!library.starts_with("lib")) return nullptr;
  const auto found = std::ranges::find_if(cuda_libraries,
                                          [&](const auto& each) { return library.substr(3).starts_with(each.prefix); });
  return found != cuda_libraries.end() ? &*found : nullptr;
}

std::string normalised(std::string_view name) {
  std::string plain = lowercase(trim(name));
  std::ranges::replace_if(plain, [](char letter) { return letter == '_' || letter == '.'; }, '-');
  return plain;
}

// Markers are not evaluated in full: it is enough to leave out extras and other systems.
bool applies_on_linux(std::string_view marker) {
  std::string text = join(words(lowercase(marker)), "");
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  const bool names_other = contains(text, "==win") || contains(text, "==darwin");
  return !contains(text, "extra==") && !contains(text, "!=linux") && (!names_other || contains(text, "==linux"));
}

// "cuda-toolkit[cublas,cudart]==13.0.2", or conda's "cuda-cudart >=12.4,<13.0a0" and "cudatoolkit 11.8.*".
Dependency parse_dependency(std::string_view text) {
  text = trim(text);
  const std::string_view name = text.substr(0, text.find_first_of(" [(<>=!~@"));
  Dependency dependency{.name = normalised(name)};
  text = trim(text.substr(name.size()));
  if (const auto close = text.find(']'); text.starts_with('[') && close != std::string_view::npos) {
    for (const std::string& extra : split(text.substr(1, close - 1), ','))
      dependency.extras.push_back(normalised(extra));
    text.remove_prefix(close + 1);
  }
  const auto digit = text.find_first_not_of(" (=~");
  if (digit != std::string_view::npos) dependency.major_version = leading_version(text.substr(digit)).major_part;
  return dependency;
}

bool supplies_cuda_library(const Dependency& dependency, const CudaLibrary& known, int needed_major) {
  const auto agrees = [&](int major) { return needed_major == 0 || major == 0 || major == needed_major; };
  const std::string& name = dependency.name;
  if (const std::string stem = fmt::format("{}-cu", known.pypi); name.starts_with(stem)) {
    return agrees(leading_version(name.substr(stem.size())).major_part);
  }
  if (name == known.pypi) return (needed_major == 0 || needed_major >= 13) && agrees(dependency.major_version);
  const auto has_extra = [&](std::string_view extra) { return std::ranges::count(dependency.extras, extra) > 0; };
  const bool is_toolkit = name == "cudatoolkit" || name == "cuda-libraries" ||
                          (name == "cuda-toolkit" && (has_extra(known.extra) || has_extra("all")));
  return (name == known.conda || (is_toolkit && !known.extra.empty())) && agrees(dependency.major_version);
}

}  // namespace

Package parse_wheel_metadata(std::string_view text) {
  Package package;
  for (const std::string& line : split(text, '\n')) {
    if (line.empty() || line == "\r") break;  // the description follows
    const auto colon = line.find(':');
    const std::string field = lowercase(line.substr(0, colon));
    const std::string_view value = std::string_view(line).substr(colon + 1);
    if (field == "name") package.name = normalised(value);
    if (field != "requires-dist") continue;
    const std::string_view requirement = value.substr(0, value.find(';'));
    if (applies_on_linux(value.substr(requirement.size())))
      package.dependencies.push_back(parse_dependency(requirement));
  }
  return package;
}

Package parse_conda_index(std::string_view text) {
  try {
    const Json index = Json::parse(text);
    Package package{.name = normalised(index.value("name", ""))};
    for (const std::string& each : index.value("depends", Strings())) {
      package.dependencies.push_back(parse_dependency(each));
    }
    return package;
  } catch (const Json::exception&) {
    throw Error("corrupt: it is not the JSON that describes a conda package");
  }
}

bool supplies(const Dependency& dependency, std::string_view library) {
  const std::string& name = dependency.name;
  const bool is_torch = name == "torch" || name == "pytorch" || name == "libtorch";
  if (const CudaLibrary* known = cuda_library(library)) {
    return (is_torch && known->comes_with_torch) || supplies_cuda_library(dependency, *known, cuda_major_of(library));
  }
  if (!library.starts_with("lib")) return false;
  const std::string stem = normalised(library.substr(3, library.find(".so") - 3));
  if (is_torch) return stem.starts_with("torch") || stem.starts_with("c10") || stem == "caffe2-nvrtc" || stem == "shm";
  if (name == "python") return stem.starts_with("python");
  return name == stem || name == "lib" + stem || (name == "mkl" && stem.starts_with("mkl-"));
}

std::string pypi_package_of(std::string_view library, int cuda_major) {
  const CudaLibrary* known = cuda_library(library);
  if (cuda_major_of(library) != 0) cuda_major = cuda_major_of(library);
  if (known == nullptr || cuda_major < 11) return "";
  const bool has_suffix = cuda_major < 13 || known->extra.empty();
  return has_suffix ? fmt::format("{}-cu{}", known->pypi, cuda_major) : std::string(known->pypi);
}

int cuda_major_of(std::string_view library) {
  const CudaLibrary* known = cuda_library(library);
  const auto version = library.find(".so.");
  if (known == nullptr || !known->is_numbered_as_cuda || version == std::string_view::npos) return 0;
  return leading_version(library.substr(version + 4)).major_part;
}

bool comes_with_driver(std::string_view library) {
  static const Strings starts = words("libcuda.so.1 libnvidia- libnvcuvid.so.1 libnvoptix.so.1 libcudadebugger.so.1");
  return std::ranges::any_of(starts, [&](const std::string& start) { return library.starts_with(start); });
}

bool comes_with_system(std::string_view library) {
  // The list in auditwheel's manylinux policy, and the loaders.
  static const Strings names = words(
      "ld-linux-x86-64.so.2 ld-linux-aarch64.so.1 libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libanl.so.1 "
      "libnsl.so.1 libutil.so.1 libpthread.so.0 libresolv.so.2 libgcc_s.so.1 libstdc++.so.6 libatomic.so.1 libz.so.1 "
      "libexpat.so.1 libX11.so.6 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1 libglib-2.0.so.0 "
      "libgobject-2.0.so.0 libgthread-2.0.so.0");
  return std::ranges::count(names, library) > 0;
}

}  // namespace glowplug::inspect
