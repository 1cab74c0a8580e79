#include "host/gpus.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/detach.hpp"
#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/process.hpp"

namespace glowplug {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuProcess, pid, memory_mib, is_stranger)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, uuid, capability, total_mib, free_mib, exclusive, persistent, processes,
                                   unlicensed, allocated_mib, is_under_windows, unanswered)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuSurvey, failure, timed_out, driver_version, cuda_version, gpus, start_error,
                                   lost_gpus, mig_instances)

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

void note_error(Gpu& gpu, const char* subject, int error) {
  if (error != 0 && gpu.unanswered.empty())
    gpu.unanswered = fmt::format("NVML did not give its {} (error {})", subject, error);
}

// Outside the first PID namespace the driver's number for a stranger may be that of some process of ours.
bool could_be_on_a_gpu(int pid) {
  static const bool has_the_drivers_numbers = link_target("/proc/self/ns/pid") == "pid:[4026531836]";
  if (has_the_drivers_numbers) return true;
  const std::string maps = try_read_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  return contains(maps, "/libcuda.so") || contains(maps, "/dev/nvidia");
}

bool is_stranger(int pid, bool only_draws) {
  constexpr uid_t first_ordinary_user = 1000;
  const auto owner = process_owner(pid);
  const bool is_familiar = owner && (*owner == ::geteuid() || (only_draws && *owner < first_ordinary_user));
  return !is_familiar || !could_be_on_a_gpu(pid);
}

// Returns NVML's error.
int add_processes(void* device, bool only_draws, std::vector<GpuProcess>& processes) {
  struct Entry {  // the first version of the calls, which every driver has
    unsigned pid;
    unsigned long long bytes;
  };
  constexpr unsigned capacity = 1024;
  std::vector<Entry> entries(capacity);
  unsigned count = capacity;
  const char* call = only_draws ? "nvmlDeviceGetGraphicsRunningProcesses" : "nvmlDeviceGetComputeRunningProcesses";
  if (const int error = nvml(call, device, &count, entries.data())) return error;
  entries.resize(count);
  for (const auto& [number, bytes] : entries) {
    const auto pid = static_cast<int>(number);
    if (only_draws && std::ranges::count(processes, pid, &GpuProcess::pid) > 0) continue;
    const bool is_known = bytes != ~0ULL;
    processes.push_back({pid, is_known ? static_cast<double>(bytes) / mebibyte : 0, is_stranger(pid, only_draws)});
  }
  return 0;
}

void read_memory(void* device, Gpu& gpu) {
  struct Memory {
    unsigned version = sizeof(Memory) | 2U << 24;
    unsigned long long total = 0, reserved = 0, free = 0, used = 0;
  } memory;
  if (nvml("nvmlDeviceGetMemoryInfo_v2", device, &memory) != 0) {  // before driver 510
    std::array<unsigned long long, 3> total_free_used{};
    note_error(gpu, "memory", nvml("nvmlDeviceGetMemoryInfo", device, total_free_used.data()));
    memory = {.total = total_free_used[0], .free = total_free_used[1]};
  }
  gpu.total_mib = static_cast<double>(memory.total) / mebibyte;
  gpu.free_mib = static_cast<double>(memory.free) / mebibyte;
  // Not `used`, of which NVML's manuals disagree on whether it includes what is reserved.
  gpu.allocated_mib = std::max(0.0, gpu.total_mib - gpu.free_mib - static_cast<double>(memory.reserved) / mebibyte);
}

// What a GPU and each of its MIG instances have of their own.
Gpu with_use_of(void* device, Gpu gpu) {
  gpu.uuid = nvml_text("nvmlDeviceGetUUID", device);
  read_memory(device, gpu);
  const int error = add_processes(device, false, gpu.processes);
  if (gpu.is_under_windows) return gpu;
  note_error(gpu, "processes", error);
  add_processes(device, true, gpu.processes);  // if this fails, their memory is unexplained
  return gpu;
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

void add_gpu(void* device, GpuSurvey& survey) {
  int major = 0;
  int minor = 0;
  int compute_mode = 0;
  int persistence = 0;
  nvml("nvmlDeviceGetCudaComputeCapability", device, &major, &minor);
  nvml("nvmlDeviceGetPersistenceMode", device, &persistence);
  const int mode_error = nvml("nvmlDeviceGetComputeMode", device, &compute_mode);
  Gpu gpu{.name = nvml_text("nvmlDeviceGetName", device),
          .capability = major * 10 + minor,
          .exclusive = compute_mode != 0,
          .persistent = persistence != 0,
          .unlicensed = is_unlicensed(device),
          .is_under_windows = ::access("/dev/dxg", F_OK) == 0};
  note_error(gpu, "compute mode", mode_error);
  survey.gpus.push_back(with_use_of(device, gpu));

  unsigned places = 0;
  nvml("nvmlDeviceGetMaxMigDeviceCount", device, &places);
  for (unsigned place = 0; place < places; ++place) {
    void* instance = nullptr;
    if (nvml("nvmlDeviceGetMigDeviceHandleByIndex", device, place, &instance) == 0)
      survey.mig_instances.push_back(with_use_of(instance, gpu));
  }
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
    if (error == 0) add_gpu(device, survey);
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

std::string mps_control_file(const Environment& environment, const std::string& folder) {
  const fs::path pipes = environment.get("CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
  const fs::path control = folder / pipes / "control";
  return ::access(control.c_str(), F_OK) == 0 ? control.string() : "";
}

}  // namespace glowplug
