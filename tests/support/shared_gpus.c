// A stand-in for libcuda and NVML: two GPUs that processes share, through files in the folder it is loaded from.
// It keeps the real driver's rules: CUDA_VISIBLE_DEVICES is read once, by cuInit; nothing works before cuInit or in
// a fork made after it; and a context holds memory for as long as its process lives.
// NVML's rules, from its manual: memory counts every process, listed or not; the first memory call counts what is
// reserved as used; with MIG on, only an instance's handle answers an ordinary user.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { gpus = 2, context_mib = 500, not_initialized = 3, no_device = 100, invalid_device = 101 };
enum { invalid_argument = 2, not_supported = 3, no_permission = 4, not_found = 6, insufficient_size = 7 };
enum { reserved_mib = 480, bookkeeping_mib = 9, instance_bit = 4, foreign_pids = 1 << 24 };

static pid_t started_in;
static int visible[gpus], visible_count, active[gpus], is_lazy, lists_given;

static const char* own_folder(void) {
  static char folder[2048];
  Dl_info library;
  if (!*folder && dladdr(folder, &library)) *strrchr(strcpy(folder, library.dli_fname), '/') = 0;
  return folder;
}

static long setting(const char* name, long fallback) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", own_folder(), name);
  FILE* file = fopen(path, "r");
  if (file && fscanf(file, "%ld", &fallback) != 1) fallback = 0;
  if (file) fclose(file);
  return fallback;
}

static int is_alive(int pid) {
  char path[64], state = 'Z';
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  FILE* file = fopen(path, "r");
  if (file && fscanf(file, "%*d (%*[^)]) %c", &state) != 1) state = 'Z';
  if (file) fclose(file);
  return state != 'Z';
}

struct process {
  unsigned pid;
  unsigned long long bytes;
};

static unsigned processes_on(int gpu, struct process* found) {
  unsigned count = 0;
  DIR* folder = opendir(own_folder());
  for (struct dirent* entry; folder && (entry = readdir(folder));) {
    int its_gpu, pid;
    if (sscanf(entry->d_name, "context-%d-%d", &its_gpu, &pid) == 2 && its_gpu == gpu && is_alive(pid)) {
      found[count++] = (struct process){pid, (unsigned long long)context_mib << 20};
    }
  }
  if (folder) closedir(folder);
  if (setting("stranger", 0)) found[count++] = (struct process){setting("stranger", 0), context_mib << 20};
  return count;
}

static void memory_of(int gpu, unsigned long long* total, unsigned long long* free) {
  struct process found[256];
  *total = setting("total_mib", 40000) << 20;
  const long processes_mib = processes_on(gpu, found) * (context_mib + bookkeeping_mib);
  const long others_mib = setting("used_mib", 0) + setting("display_mib", 0) + setting("ending_mib", 0);
  *free = *total - ((reserved_mib + others_mib + processes_mib) << 20);
}

static int check(int device) {
  return started_in != getpid() ? not_initialized : device < 0 || device >= visible_count ? invalid_device : 0;
}

int cuInit(unsigned flags) {
  if (started_in) return check(0);
  const char* list = getenv("CUDA_VISIBLE_DEVICES");
  const char* loading = getenv("CUDA_MODULE_LOADING");
  is_lazy = loading && !strcmp(loading, "LAZY");
  usleep(setting("init_ms", 0) * 1000);
  visible_count = 0;
  for (list = list ? list : "0,1"; *list == '0' || *list == '1'; list += list[1] ? 2 : 1) {
    if (visible_count < gpus) visible[visible_count++] = *list - '0';
  }
  if (!visible_count) return no_device;
  started_in = getpid();
  char path[4096];
  snprintf(path, sizeof path, "%s/started-%d", own_folder(), getpid());
  FILE* mark = fopen(path, "w");
  if (mark) fclose(mark);
  return 0;
}

// Drivers 515 to 530 load eagerly unless asked.
int cuModuleGetLoadingMode(int* mode) {
  *mode = is_lazy ? 2 : 1;
  return check(0);
}

int cuDeviceGetCount(int* count) {
  *count = check(0) ? 0 : visible_count;
  return check(0);
}

int cuDeviceGetUuid(unsigned char* uuid, int device) {
  if (!check(device)) memset(uuid, 0x11 * (visible[device] + 1), 16);
  return check(device);
}

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  if (check(device) || !setting("mig", 0)) return cuDeviceGetUuid(uuid, device);
  memset(uuid, 0x11 * (instance_bit + visible[device] + 1), 16);
  return 0;
}

static const char* context_file(int device) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/context-%d-%d", own_folder(), visible[device], getpid());
  return path;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  if (check(device)) return check(device);
  if (active[device]++ == 0) fclose(fopen(context_file(device), "w"));
  *context = &active[device];
  return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  enum { invalid_context = 201 };
  if (check(device)) return check(device);
  if (active[device] == 0) return invalid_context;
  if (--active[device] == 0) unlink(context_file(device));
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { compute_mode = 20, exclusive_process = 3 };
  *value = attribute == compute_mode && setting("exclusive", 0) ? exclusive_process : 0;
  return check(device);
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  *is_active = !check(device) && active[device];
  return check(device);
}

int cuCtxPushCurrent_v2(void* context) {
  return check(0);
}

int cuCtxPopCurrent_v2(void** context) {
  return check(0);
}

int cuCtxSynchronize(void) {
  return check(0);
}

int cuMemGetInfo_v2(unsigned long long* free, unsigned long long* total) {
  memory_of(visible[0], total, free);
  return check(0);
}

int nvmlInit_v2(void) {
  while (setting("nvml_hangs", 0)) usleep(10000);
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpus;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* device) {
  *device = index + 1;
  return 0;
}

int nvmlDeviceGetUUID(long device, char* text, unsigned size) {
  snprintf(text, size, "%s-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", device & instance_bit ? "MIG" : "GPU");
  for (; (text = strchr(text, 'x')); ++text) *text = '0' + device;
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(long device, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long device, unsigned index, long* instance) {
  if (!setting("mig", 0)) return not_supported;
  if (index != 2) return not_found;
  *instance = device | instance_bit;
  return 0;
}

static int gpu_of(long device) {
  return (device & ~instance_bit) - 1;
}

static int error_of(long device, const char* name) {
  return setting("mig", 0) && !(device & instance_bit) ? no_permission : setting(name, 0);
}

int nvmlDeviceGetComputeMode(long device, int* mode) {
  const int error = device & instance_bit ? invalid_argument : setting("mode_error", 0);
  if (!error) *mode = setting("exclusive", 0) ? 3 : 0;
  return error;
}

int nvmlDeviceGetMemoryInfo(long device, unsigned long long* total_free_used) {
  if (error_of(device, "memory_error")) return error_of(device, "memory_error");
  memory_of(gpu_of(device), total_free_used, total_free_used + 1);
  total_free_used[2] = total_free_used[0] - total_free_used[1];
  return 0;
}

struct memory {
  unsigned version;
  unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(long device, struct memory* memory) {
  if (memory->version != (sizeof *memory | 2 << 24)) return invalid_argument;
  if (error_of(device, "memory_error")) return error_of(device, "memory_error");
  memory_of(gpu_of(device), &memory->total, &memory->free);
  memory->reserved = reserved_mib << 20;
  memory->used = memory->total - memory->free - memory->reserved;
  return 0;
}

// From a container, drivers list processes under the host's numbers ("foreign_pids") or not at all ("unlisted").
int nvmlDeviceGetComputeRunningProcesses(long device, unsigned* count, struct process* found) {
  if (error_of(device, "processes_error")) return error_of(device, "processes_error");
  // "ending_mib" is the memory of a process that ends between the two questions of a keeper's second survey.
  char ending[4096];
  snprintf(ending, sizeof ending, "%s/ending_mib", own_folder());
  if (setting("ending_mib", 0) && ++lists_given > gpus) unlink(ending);
  struct process all[256];
  const unsigned capacity = *count;
  *count = setting("unlisted", 0) ? 0 : processes_on(gpu_of(device), all);
  if (*count > capacity) return insufficient_size;
  for (unsigned index = 0; index < *count; ++index) {
    found[index] = all[index];
    if (setting("foreign_pids", 0)) found[index].pid += foreign_pids;
  }
  return 0;
}

int nvmlDeviceGetGraphicsRunningProcesses(long device, unsigned* count, struct process* found) {
  *count = setting("display_mib", 0) != 0;
  if (*count) *found = (struct process){setting("display_pid", 0), setting("display_mib", 0) << 20};
  return 0;
}
