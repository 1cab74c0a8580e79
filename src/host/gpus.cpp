#include "host/gpus.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/detach.hpp"
#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/process.hpp"

namespace glowplug {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuProcess, pid, memory_mib)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, uuid, capability, total_mib, free_mib, exclusive, persistent, processes,
                                   unlicensed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuSurvey, failure, timed_out, driver_version, cuda_version, gpus, start_error,
                                   lost_gpus)

namespace {

constexpr double mebibyte = 1 << 20;

void* nvml_library() {
  static void* const library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  return library;
}

template <typename... Arguments>
int nvml(const char* name, Arguments... arguments) {
  constexpr int function_not_found = 13;
  auto* function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(nvml_library(), name));
  return function != nullptr ? function(arguments...) : function_not_found;
}

template <typename... Arguments>
std::string nvml_text(const char* name, Arguments... arguments) {
  std::array<char, 128> text{};
  nvml(name, arguments..., text.data(), static_cast<unsigned>(text.size() - 1));
  return text.data();
}

std::vector<GpuProcess> processes_on(void* device) {
  struct Entry {  // the first version of the call, which every driver has
    unsigned pid;
    unsigned long long bytes;
  };
  constexpr unsigned capacity = 1024;
  std::vector<Entry> entries(capacity);
  unsigned count = capacity;
  if (nvml("nvmlDeviceGetComputeRunningProcesses", device, &count, entries.data()) != 0) return {};
  entries.resize(count);
  std::vector<GpuProcess> processes;
  for (const auto& [pid, bytes] : entries) {
    const bool is_known = bytes != ~0ULL;
    processes.push_back({static_cast<int>(pid), is_known ? static_cast<double>(bytes) / mebibyte : 0});
  }
  return processes;
}

bool is_unlicensed(void* device) {
  constexpr int virtual_gpu_guest = 2;
  int mode = 0;
  if (nvml("nvmlDeviceGetVirtualizationMode", device, &mode) != 0 || mode != virtual_gpu_guest) return false;
  struct Feature {
    unsigned code, is_licensed;
    std::array<char, 276> rest;
  };
  struct {
    int is_supported;
    unsigned count;
    std::array<Feature, 3> features;
  } licences{};
  if (nvml("nvmlDeviceGetGridLicensableFeatures_v4", device, &licences) != 0) return false;
  return licences.is_supported != 0 && licences.count > 0 &&
         std::ranges::none_of(licences.features, &Feature::is_licensed);
}

Gpu describe(void* device) {
  int major = 0;
  int minor = 0;
  int compute_mode = 0;
  int persistence = 0;
  std::array<unsigned long long, 3> total_free_used{};
  nvml("nvmlDeviceGetCudaComputeCapability", device, &major, &minor);
  nvml("nvmlDeviceGetComputeMode", device, &compute_mode);
  nvml("nvmlDeviceGetPersistenceMode", device, &persistence);
  nvml("nvmlDeviceGetMemoryInfo", device, total_free_used.data());
  return {.name = nvml_text("nvmlDeviceGetName", device),
          .uuid = nvml_text("nvmlDeviceGetUUID", device),
          .capability = major * 10 + minor,
          .total_mib = static_cast<double>(total_free_used[0]) / mebibyte,
          .free_mib = static_cast<double>(total_free_used[1]) / mebibyte,
          .exclusive = compute_mode != 0,
          .persistent = persistence != 0,
          .processes = processes_on(device),
          .unlicensed = is_unlicensed(device)};
}

GpuSurvey survey_from_this_process() {
  if (nvml_library() == nullptr) return {.failure = "the NVIDIA driver's libnvidia-ml.so.1 is not installed"};
  static const int start_error = nvml("nvmlInit_v2");
  if (start_error != 0)
    return {.failure = fmt::format("NVML did not start (error {})", start_error), .start_error = start_error};
  GpuSurvey survey{.driver_version = nvml_text("nvmlSystemGetDriverVersion")};
  nvml("nvmlSystemGetCudaDriverVersion", &survey.cuda_version);
  unsigned count = 0;
  nvml("nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    constexpr int no_permission = 4;  // a GPU outside this job's allocation
    const int error = nvml("nvmlDeviceGetHandleByIndex_v2", index, &device);
    if (error == 0) survey.gpus.push_back(describe(device));
    if (error != 0 && error != no_permission) ++survey.lost_gpus;
  }
  return survey;
}

}  // namespace

std::string encoded_survey_from_this_process() {
  return json_text(survey_from_this_process());
}

GpuSurvey decode_survey(std::string_view encoded) {
  const Json document = Json::parse(encoded, nullptr, false);
  if (document.is_discarded()) return {.failure = "NVML crashed"};
  return document.get<GpuSurvey>();
}

GpuSurvey survey_gpus(Seconds limit) {
  const ChildResult result = in_child(limit, [](int output) {
    release_inherited_descriptors({output});
    return write_all(output, encoded_survey_from_this_process()) ? 0 : 1;
  });
  if (!result.timed_out) return decode_survey(result.output);
  return {.failure = fmt::format("the driver did not answer within {:g} s", limit.count()), .timed_out = true};
}

}  // namespace glowplug
