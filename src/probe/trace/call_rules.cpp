#include "probe/trace/call_rules.hpp"

#include <algorithm>
#include <array>

namespace glowplug::probe {
namespace {

using namespace std::string_view_literals;

// Called before nearly every operation, and never slow.
constexpr std::array trivial{"cuCtxGetCurrent"sv, "cuCtxGetDevice"sv,   "cuGetError"sv,
                             "cudaGetError"sv,    "cudaGetLastError"sv, "cudaPeekAtLastError"sv};

// The first match wins.
constexpr std::array rules = std::to_array<CallRule>({
    {.prefix = "cuGetProcAddress", .event = Event::driver, .lookup = Lookup::function},
    {.prefix = "cuGetExportTable", .event = Event::driver, .lookup = Lookup::table},
    {"cuInit", Event::driver_init},
    {"nvmlInit", Event::driver_init},
    {"cuDevicePrimaryCtxRetain", Event::context},
    {"cuCtxCreate", Event::context},

    {.prefix = "cuModuleLoadData", .event = Event::kernel_load, .image = 1, .made = 0},
    {.prefix = "cuModuleLoadFatBinary", .event = Event::kernel_load, .image = 1, .made = 0},
    {.prefix = "cuModuleLoad", .event = Event::kernel_load, .made = 0},
    {.prefix = "cuLibraryLoadData", .event = Event::kernel_load, .image = 1, .made = 0},
    {.prefix = "cuLibraryLoadFromFile", .event = Event::kernel_load, .made = 0},
    {.prefix = "cuLibraryGetKernelCount", .event = Event::kernel_load, .handle = 1},
    {.prefix = "cuLibraryGetKernel", .event = Event::kernel_load, .handle = 1, .made = 0},
    {.prefix = "cuLibraryGetModule", .event = Event::kernel_load, .handle = 1, .made = 0},
    {.prefix = "cuLibraryGetGlobal", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuLibraryGetManaged", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuModuleGetFunctionCount", .event = Event::kernel_load, .handle = 1},
    {.prefix = "cuModuleGetFunction", .event = Event::kernel_load, .handle = 1, .made = 0},
    {.prefix = "cuModuleGetGlobal", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuKernelGetFunction", .event = Event::kernel_load, .handle = 1, .made = 0},
    {.prefix = "cuKernelGetAttribute", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuKernelSetAttribute", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuFuncGetAttribute", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuFuncSet", .event = Event::kernel_load, .handle = 0},
    {.prefix = "cuFuncLoad", .event = Event::kernel_load, .handle = 0},
    {.prefix = "cuOccupancyMaxActive", .event = Event::kernel_load, .handle = 1},
    {.prefix = "cuOccupancyMaxPotentialBlockSize", .event = Event::kernel_load, .handle = 2},
    {.prefix = "cuLaunchKernelEx", .event = Event::kernel_load, .handle = 1},
    {.prefix = "cuLaunchKernel", .event = Event::kernel_load, .handle = 0},
    {.prefix = "cuLaunchCooperativeKernel", .event = Event::kernel_load, .handle = 0},
    {.prefix = "cuLinkAddData", .event = Event::kernel_load, .image = 2},
    {"cuLink", Event::kernel_load},
    // Our names for the entries of the private table through which runtimes before CUDA 12 load code.
    {.prefix = "runtime module load", .event = Event::kernel_load, .image = 1, .made = 0},
    {.prefix = "runtime image load", .event = Event::kernel_load, .image = 0, .made = 1},
    // The driver keeps its PTX compiler in another library, and finds this function there with dlsym.
    {"__cuda_CallJitEntryPoint", Event::jit},

    {"cuCtxSynchronize", Event::gpu_wait},
    {"cuStreamSynchronize", Event::gpu_wait},
    {"cuEventSynchronize", Event::gpu_wait},
    {"cuMemcpyDtoH", Event::gpu_wait},

    {"nvrtcCompileProgram", Event::compiler},
    {"nvvmCompileProgram", Event::compiler},
    {"nvJitLinkComplete", Event::compiler},
    {"__nvJitLinkComplete", Event::compiler},

    {"cublas", Event::library_setup},
    {"cudnn", Event::library_setup},
    {"cufft", Event::library_setup},
    {"curand", Event::library_setup},
    {"cusolver", Event::library_setup},
    {"cusparse", Event::library_setup},
    {"cutensor", Event::library_setup},
    {"ncclCommInit", Event::library_setup},
    {"cuda", Event::runtime},
    {"nvml", Event::driver},
    {"cu", Event::driver},
});

constexpr std::array libraries{"libcuda."sv,     "libcudart"sv,     "libcublas"sv,       "libcudnn"sv,
                               "libcufft"sv,     "libcurand"sv,     "libcusolver"sv,     "libcusparse"sv,
                               "libcutensor"sv,  "libnccl"sv,       "libnvrtc"sv,        "libnvvm"sv,
                               "libnvJitLink"sv, "libnvidia-ml."sv, "libnvidia-ptxjit"sv};

// "cu" begins cuInit, but not curl_easy_init or cuptiSubscribe.
bool begins_with_word(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  return name.size() == prefix.size() || name[prefix.size()] < 'a' || name[prefix.size()] > 'z';
}

}  // namespace

const CallRule* rule_for(std::string_view function) {
  if (std::ranges::any_of(trivial, [&](auto prefix) { return function.starts_with(prefix); })) return nullptr;
  const auto* rule = std::ranges::find_if(rules, [&](const auto& r) { return begins_with_word(function, r.prefix); });
  return rule == rules.end() ? nullptr : rule;
}

bool is_gpu_library(std::string_view file_name) {
  return std::ranges::any_of(libraries, [&](auto prefix) { return file_name.starts_with(prefix); });
}

}  // namespace glowplug::probe
