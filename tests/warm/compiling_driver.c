// Adds contexts and a JIT cache to the stand-in driver. As in the real one, a module needs a current context and a
// library does not, an entry is named after the code, the GPU and the driver, and a cache that is off or too small
// keeps nothing. Each context and each compilation adds a line to MACHINE/log.
#include <dlfcn.h>

#include "../support/faulty_driver.c"

static __thread void* current;
static volatile int is_inside;

static void note(const char* what, int number) {
  char path[4096];
  snprintf(path, sizeof path, "%s/log", getenv("MACHINE"));
  const int log = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(log, "%s %d %d\n", what, number, getpid());
  close(log);
}

static void tear_down(void) {
  if (is_inside) abort();
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < visible ? 0 : 101;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int capability = setting(device > 0 && setting("other_capability") ? "other_capability" : "capability");
  *value = attribute == 75 ? capability / 10 : capability % 10;
  return attribute == 75 || attribute == 76 ? 0 : 1;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return current ? 0 : 201;
}

int cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
  *total_bytes = 16UL << 30;
  *free_bytes = *total_bytes - ((size_t)setting("used_mib") << 20);
  return current ? 0 : 201;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  char path[4096];
  snprintf(path, sizeof path, "%s/exclusive", getenv("MACHINE"));
  if (setting("exclusive") && flock(open(path, O_RDONLY), LOCK_EX | LOCK_NB) != 0) return 46;
  if (setting("context_error")) return setting("context_error");
  atexit(tear_down);
  is_inside = 1;
  usleep(setting("context_ms") * 1000);
  is_inside = 0;
  note("context", device);
  *context = &visible;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  current = context;
  return 0;
}

static int compile(const unsigned char* image) {
  if (strstr((const char*)image, "crash_the_compiler")) abort();
  if (strstr((const char*)image, "not_an_instruction")) return 218;
  const size_t size = *image == 0x50 ? 16 + *(const size_t*)(image + 8) : strlen((const char*)image);
  unsigned long key = setting("driver") * 1000 + setting("capability");
  for (size_t index = 0; index < size; ++index) key = (key ^ image[index]) * 0x100000001b3;

  char path[4096];
  const char *chosen = getenv("CUDA_CACHE_PATH"), *limit = getenv("CUDA_CACHE_MAXSIZE");
  snprintf(path, sizeof path, "%s%s/%lx/%lx/%lx", chosen ? chosen : getenv("HOME"), chosen ? "" : "/.nv/ComputeCache",
           key >> 60, key >> 56 & 15, key << 8 >> 8);
  const int keeps = !getenv("CUDA_CACHE_DISABLE") && (!limit || strtoul(limit, NULL, 10) >= size);
  if (keeps && access(path, R_OK) == 0) return 0;
  void* compiler = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY);
  if (!compiler) return 221;
  ((int (*)(int))dlsym(compiler, "__cuda_CallJitEntryPoint"))(setting("compile_ms"));
  for (char* slash = path; keeps && (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    mkdir(path, 0700);
  }
  const int entry = keeps ? open(path, O_WRONLY | O_CREAT, 0600) : -1;
  if (write(entry, image, size) >= 0) close(entry);
  note("compiled", size);
  return 0;
}

int cuModuleLoadData(void** module, const unsigned char* image) {
  return current ? compile(image) : 201;
}

int cuLibraryLoadData(void** library, const unsigned char* image) {
  return visible ? compile(image) : 3;
}

int cuLibraryGetKernelCount(unsigned* count, void* library) {
  *count = 1;
  return 0;
}

int cuLibraryUnload(void* library) {
  return 0;
}

int cuModuleUnload(void* module) {
  return 0;
}
