// libcuda.so.1, as far as a trace can tell. It keeps the real one's rules: nothing works before cuInit, code is loaded
// at its first launch, PTX is compiled by another library, and what was compiled is kept in CUDA_CACHE_PATH.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "stand_in.h"

enum {
  invalid_value = 1,
  not_initialised = 3,
  invalid_context = 201,
  no_image = 209,
  no_compiler = 221,
  not_found = 500
};
static int is_initialised, has_context;

struct library {
  const struct image* image;
  int is_loaded;
};

static int is_cached(unsigned long key) {
  char path[4096];
  if (!getenv("CUDA_CACHE_PATH") || setting("CUDA_CACHE_DISABLE") == 1) return 0;
  mkdir(strcpy(path, getenv("CUDA_CACHE_PATH")), 0700);
  for (int level = 0; level < 2; ++level) mkdir(strcat(path, "/0"), 0700);
  sprintf(path + strlen(path), "/%lx", key);
  if (access(path, F_OK) == 0) return 1;
  close(creat(path, 0600));
  return 0;
}

static int compile(unsigned long key, double seconds) {
  if (is_cached(key)) return 0;
  void* compiler = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY);
  return compiler ? ((int (*)(double))dlsym(compiler, "__cuda_CallJitEntryPoint"))(seconds) : no_compiler;
}

static int load(const struct image* image) {
  if (!is_initialised) return not_initialised;
  stall(image->load_s);
  const int error = image->jit_s > 0 ? compile(0, image->jit_s) : 0;
  return error ? error : image->error;
}

// Takes a real fat binary, as an H100 would.
static int load_fatbin(const unsigned char* fatbin) {
  const unsigned char* end = fatbin + 16 + *(const size_t*)(fatbin + 8);
  int has_ptx = 0;
  for (const unsigned char* at = fatbin + 16; at < end; at += *(const unsigned*)(at + 4) + *(const size_t*)(at + 8)) {
    const unsigned architecture = *(const unsigned*)(at + 28);
    if (*at == 2 && architecture == 90) return 0;
    has_ptx |= *at == 1 && architecture <= 90;
  }
  unsigned long key = 0;
  for (const unsigned char* at = fatbin; at < end; ++at) key = key * 31 + *at;
  return has_ptx ? compile(key, setting("STAND_IN_JIT_S")) : no_image;
}

int cuModuleLoadData(const void** module, const unsigned char* fatbin) {
  *module = fatbin;
  return has_context ? load_fatbin(fatbin) : invalid_context;
}

int cuModuleUnload(const void* module) {
  return module ? 0 : invalid_value;
}

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = is_initialised;
  return is_initialised ? 0 : not_initialised;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? 0 : invalid_value;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  enum { major = 75, minor = 76 };
  *value = attribute == major ? 9 : 0;
  return attribute == major || attribute == minor ? 0 : invalid_value;
}

int cuDeviceTotalMem_v2(size_t* bytes) {
  *bytes = 80UL << 30;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  return context ? 0 : invalid_context;
}

int cuInit(unsigned flags) {
  if (!is_initialised) stall(setting("STAND_IN_INIT_S"));
  is_initialised = flags == 0 && setting("STAND_IN_INIT_ERROR") == 0;
  return flags != 0 ? invalid_value : (int)setting("STAND_IN_INIT_ERROR");
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  if (!is_initialised) return not_initialised;
  if (!has_context) stall(setting("STAND_IN_CONTEXT_S"));
  has_context = 1;
  *context = &is_initialised + device;
  return 0;
}

int cuCtxSynchronize(void) {
  stall(setting("STAND_IN_SYNC_S"));
  return is_initialised ? 0 : not_initialised;
}

int cuLibraryLoadData(struct library** library, const struct image* image) {
  *library = calloc(1, sizeof **library);
  (*library)->image = image;
  const int is_fatbin = memcmp(image, "\x50\xed\x55\xba", 4) == 0;
  return is_fatbin ? load_fatbin((const unsigned char*)image) : 0;
}

int cuLibraryGetKernelCount(unsigned* count, const struct library* library) {
  *count = 1;
  return library ? 0 : invalid_value;
}

int cuLibraryUnload(struct library* library) {
  free(library);
  return 0;
}

int cuLibraryGetKernel(struct library*** kernel, struct library* library, const char* name) {
  *kernel = malloc(sizeof **kernel);
  **kernel = library;
  return name ? 0 : invalid_value;
}

int cuLaunchKernel(struct library** kernel, unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f,
                   unsigned shared, void* stream, void** parameters, void** extra) {
  if (a != 1 || b != 2 || c != 3 || d != 4 || e != 5 || f != 6 || shared != 7 || stream || !parameters || extra) {
    return invalid_value;
  }
  if ((*kernel)->is_loaded) return 0;
  (*kernel)->is_loaded = 1;
  return load((*kernel)->image);
}

static int load_module(const void** module, const struct image* image) {
  *module = image;
  return load(image);
}

int cuGetExportTable(const void** table, const void* identifier) {
  static const void* const runtime_table[] = {(void*)(3 * sizeof(void*)), load_module, NULL};
  *table = runtime_table;
  return memcmp(identifier, runtime_table_id, sizeof runtime_table_id) == 0 ? 0 : invalid_value;
}

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long long flags, int* found) {
  (void)version, (void)flags, (void)found;
#define OFFER(known, as) \
  if (strcmp(name, as) == 0) return *function = known, 0
  OFFER(cuGetProcAddress_v2, "cuGetProcAddress");
  OFFER(cuInit, "cuInit");
  OFFER(cuDevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain");
  OFFER(cuCtxSynchronize, "cuCtxSynchronize");
  OFFER(cuLibraryLoadData, "cuLibraryLoadData");
  OFFER(cuLibraryGetKernel, "cuLibraryGetKernel");
  OFFER(cuLaunchKernel, "cuLaunchKernel");
  OFFER(cuGetExportTable, "cuGetExportTable");
  return not_found;
}
