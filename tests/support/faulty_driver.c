// A stand-in for libcuda and NVML, as far as starting them goes, with the faults of real machines.
// Its settings are the files in MACHINE, one number each. See faulty_driver.py.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int setting(const char* name) {
  char path[4096];
  int value = 0;
  snprintf(path, sizeof path, "%s/%s", getenv("MACHINE"), name);
  FILE* file = fopen(path, "r");
  if (file && fscanf(file, "%d", &value) == 1) fclose(file);
  return value;
}

// Without persistence the first client wakes the GPU, and it sleeps again when the last one has gone.
static void open_device(void) {
  const int device = open(getenv("MACHINE"), O_RDONLY | O_CLOEXEC);
  if (flock(device, LOCK_EX | LOCK_NB) == 0 && !setting("persistent")) usleep(setting("wake_ms") * 1000);
  flock(device, LOCK_SH);
}

static int visible;

// The list ends at the first entry that names no GPU.
static int count_visible(void) {
  const char* list = getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return setting("gpus");
  int count = 0, index = 0;
  for (char* entry = strtok(strdup(list), ","); entry; entry = strtok(NULL, ","), ++count) {
    if (sscanf(entry, "GPU-%8x", &index) != 1 && sscanf(entry, "%d", &index) != 1) break;
    if (index < 0 || index >= setting("gpus")) break;
  }
  return count;
}

int cuInit(unsigned flags) {
  char path[4096];
  const char* pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
  snprintf(path, sizeof path, "%s/control", pipes ? pipes : "/nowhere");
  if (access(path, F_OK) == 0) return 805;
  if (setting("cuda_crashes")) abort();
  if (setting("cuda_hangs")) pause();
  if (setting("cuda_error")) return setting("cuda_error");
  open_device();
  visible = count_visible();
  usleep(visible * setting("per_gpu_ms") * 1000);
  snprintf(path, sizeof path, "%s/.nv", getenv("HOME"));
  if (!getenv("CUDA_CACHE_DISABLE")) mkdir(path, 0700);
  return visible ? 0 : 100;
}

int cuDeviceGetCount(int* count) {
  *count = visible;
  return visible ? 0 : 3;
}

int cuDriverGetVersion(int* version) {
  *version = setting("cuda_version");
  return 0;
}

int nvmlInit_v2(void) {
  if (setting("nvml_hangs")) pause();
  if (!setting("nvml_error")) open_device();
  return setting("nvml_error");
}

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  snprintf(text, size, "%d.65.06", setting("driver"));
  return 0;
}

int nvmlSystemGetCudaDriverVersion(int* version) {
  return cuDriverGetVersion(version);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = setting("gpus") + setting("lost_gpus");
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t* device) {
  *device = index + 1;
  return (int)index < setting("gpus") ? 0 : 15;
}

int nvmlDeviceGetName(size_t device, char* text, unsigned size) {
  snprintf(text, size, "Stand-in GPU");
  return 0;
}

int nvmlDeviceGetUUID(size_t device, char* text, unsigned size) {
  snprintf(text, size, "GPU-%08zx-5ec2-e700-0000-000000000000", device - 1);
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(size_t device, int* major, int* minor) {
  *major = setting("capability") / 10;
  *minor = setting("capability") % 10;
  return 0;
}

int nvmlDeviceGetPersistenceMode(size_t device, int* mode) {
  *mode = setting("persistent");
  return 0;
}

int nvmlDeviceGetVirtualizationMode(size_t device, int* mode) {
  *mode = setting("virtual") ? 2 : 0;
  return 0;
}

// The structure starts: is supported, feature count, the first feature's code, and whether it is licensed.
int nvmlDeviceGetGridLicensableFeatures_v4(size_t device, int* licences) {
  memcpy(licences, (int[]){1, 1, 4, setting("licensed")}, 4 * sizeof(int));
  return 0;
}
