#include "inspect/known_libraries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace glowplug::inspect {
namespace {

constexpr Version ever{1, 0};
constexpr Version never{};

struct CudaLibrary {
  std::string_view prefix;  // of the file's name, after "lib"
  std::string_view pypi;    // "-cu11" or "-cu12" follows before CUDA 13
  std::string_view conda;   // any of these, with or without "-dev"
  std::string_view extra;   // of PyPI's cuda-toolkit; empty if it is no part of the toolkit
  std::string_view brings;  // the extras of the packages that its own depends on
  bool is_numbered_as_cuda;
  Version in_torch_from = ever;  // on PyPI
  Version in_torch_until = {};
};

// The first match counts.
constexpr auto cuda_libraries = std::to_array<CudaLibrary>({
    {"cudart", "nvidia-cuda-runtime", "cuda-cudart", "cudart", "", true},
    {"cublas", "nvidia-cublas", "libcublas", "cublas", "", true},
    {"nvblas", "nvidia-cublas", "libcublas", "cublas", "", true},
    {"cufft", "nvidia-cufft", "libcufft", "cufft", "", false},
    {"cufile", "nvidia-cufile", "libcufile", "cufile", "", false, {2, 7}},
    {"cupti", "nvidia-cuda-cupti", "cuda-cupti", "cupti", "", true},
    {"curand", "nvidia-curand", "libcurand", "curand", "", false, ever, {2, 14}},
    {"cusolver", "nvidia-cusolver", "libcusolver", "cusolver", "cublas cusparse nvjitlink", false},
    {"cusparseLt", "nvidia-cusparselt", "cusparselt", "", "", false},
    {"cusparse", "nvidia-cusparse", "libcusparse", "cusparse", "nvjitlink", false},
    {"nvrtc", "nvidia-cuda-nvrtc", "cuda-nvrtc", "nvrtc", "", true},
    {"nvJitLink", "nvidia-nvjitlink", "libnvjitlink", "nvjitlink", "", true},
    {"nvToolsExt", "nvidia-nvtx", "cuda-nvtx", "nvtx", "", false},
    {"npp", "nvidia-npp", "libnpp", "npp", "", true, never},
    {"nvjpeg.", "nvidia-nvjpeg", "libnvjpeg", "nvjpeg", "", true, never},
    {"nvfatbin", "nvidia-nvfatbin", "libnvfatbin", "nvfatbin", "", true, never},
    {"cudnn", "nvidia-cudnn", "cudnn libcudnn", "", "cublas", false},
    {"nccl.", "nvidia-nccl", "nccl", "", "", false},
    {"nvshmem", "nvidia-nvshmem", "libnvshmem3 libnvshmem", "", "", false, {2, 9}},
});

const CudaLibrary* cuda_library(std::string_view library) {
  if (!library.starts_with("lib")) return nullptr;
  const auto found = std::ranges::find_if(cuda_libraries,
                                          [&](const auto& each) { return library.substr(3).starts_with(each.prefix); });
  return found != cuda_libraries.end() ? &*found : nullptr;
}

// The CUDA major version that a library's name gives away: 12 for libcudart.so.12. Else 0.
int cuda_major_of(std::string_view library) {
  const CudaLibrary* known = cuda_library(library);
  const auto version = library.find(".so.");
  if (known == nullptr || !known->is_numbered_as_cuda || version == std::string_view::npos) return 0;
  return leading_version(library.substr(version + 4)).major_part;
}

bool is_among(std::string_view word, const Strings& list) {
  return std::ranges::count(list, word) > 0;
}

// An installer takes the newest torch that is allowed.
bool comes_with_torch(const CudaLibrary& known, const Dependency& torch) {
  if (!known.in_torch_from || (torch.newest && torch.newest < known.in_torch_from)) return false;
  return torch.is_condas || !known.in_torch_until || (torch.newest && torch.newest <= known.in_torch_until);
}

// Whether the dependency is the library's own package, or a toolkit with it. `cuda` is 0 if any CUDA will do.
bool holds(const Dependency& dependency, const CudaLibrary& known, int cuda) {
  const auto agrees = [&](int major) { return cuda == 0 || major == 0 || major == cuda; };
  const std::string& name = dependency.name;
  const bool is_own_version_right = !known.is_numbered_as_cuda || agrees(dependency.major_version());
  const bool is_toolkit_right = !known.extra.empty() && agrees(dependency.major_version());
  if (dependency.is_condas) {
    const std::string stem = name.ends_with("-dev") ? name.substr(0, name.size() - 4) : name;
    if (is_among(stem, words(known.conda))) return is_own_version_right;
    const bool is_libraries =
        is_among(stem, {"cuda-libraries", "cuda-runtime"}) && known.extra != "cupti" && known.extra != "nvtx";
    return is_toolkit_right && (is_libraries || is_among(name, {"cuda", "cuda-toolkit", "cudatoolkit"}));
  }
  if (const std::string stem = fmt::format("{}-cu", known.pypi); name.starts_with(stem)) {
    return agrees(leading_version(name.substr(stem.size())).major_part);
  }
  if (name == known.pypi) return (cuda == 0 || cuda >= 13) && is_own_version_right;
  return is_toolkit_right && name == "cuda-toolkit" &&
         (is_among(known.extra, dependency.extras) || is_among("all", dependency.extras));
}

bool supplies_cuda_library(const Dependency& dependency, const CudaLibrary& known, int cuda) {
  return std::ranges::any_of(cuda_libraries, [&](const CudaLibrary& each) {
    return (&each == &known || is_among(known.extra, words(each.brings))) && holds(dependency, each, cuda);
  });
}

}  // namespace

bool supplies(const Dependency& dependency, std::string_view library) {
  const std::string& name = dependency.name;
  const bool is_torch = is_among(name, {"torch", "pytorch", "pytorch-gpu", "libtorch"});
  if (const CudaLibrary* known = cuda_library(library)) {
    return is_torch ? comes_with_torch(*known, dependency)
                    : supplies_cuda_library(dependency, *known, cuda_major_of(library));
  }
  if (!library.starts_with("lib")) return false;
  const std::string stem = normalised_name(library.substr(3, library.find(".so") - 3));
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
