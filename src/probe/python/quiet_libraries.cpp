#include "probe/python/quiet_libraries.hpp"

#include <algorithm>

namespace glowplug::probe {
namespace {

// Each is a whole name up to its first dot or dash, so that no libcustom_ops.so is taken for CUDA's.
constexpr std::string_view quiet_names[] = {
    "libcuda",        "libcudart",       "libnvidia",         "libnvrtc",
    "libnvJitLink",   "libnvvm",         "libcublas",         "libcublasLt",
    "libcudnn",       "libcufft",        "libcurand",         "libcusolver",
    "libcusparse",    "libcusparseLt",   "libcupti",          "libnccl",
    "libcufile",      "libnvshmem_host", "libtorch",          "libtorch_cpu",
    "libtorch_cuda",  "libtorch_python", "libtorch_nvshmem",  "libtorch_cuda_linalg",
    "libc10",         "libc10_cuda",     "libtriton",         "libjax_common",
    "libopenblas",    "libopenblasp",    "libscipy_openblas", "libscipy_openblas64_",
    "libmkl_core",    "libmkl_rt",       "libmkl_gnu_thread", "libmkl_intel_thread",
    "xla_cuda_plugin"};
constexpr std::string_view quiet_families[] = {"libcudnn_graph", "libcudnn_ops",       "libcudnn_cnn",
                                               "libcudnn_adv",   "libcudnn_heuristic", "libcudnn_engines"};

}  // namespace

bool is_quiet_library(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  std::string_view name = path;
  name.remove_suffix(path.size() - std::min(path.find_first_of(".-"), path.size()));
  return std::ranges::count(quiet_names, name) > 0 ||
         std::ranges::any_of(quiet_families, [&](auto family) { return name.starts_with(family); });
}

}  // namespace glowplug::probe
