// A library with GPU code and a static runtime, which finds the driver as the real one does: through dlopen (by its
// own RUNPATH), one dlsym, and cuGetProcAddress. It is linked with cuBLAS in the ordinary way.
#include <dlfcn.h>

#include "stand_in.h"

int cublasCreate_v2(void);

typedef int (*function)();
static struct image image;

static function driver(const char* name) {
  static function find;
  if (!find) {
    find = (function)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    find("cuGetProcAddress", &find, 13000, 0ULL, NULL);
  }
  function found = NULL;
  find(name, &found, 13000, 0ULL, NULL);
  return found;
}

static const struct image* planted_image(void) {
  image = (struct image){setting("STAND_IN_LOAD_S"), setting("STAND_IN_JIT_S"), (int)setting("STAND_IN_LOAD_ERROR")};
  return &image;
}

int start(void) {
  void* context;
  const int error = driver("cuInit")(0);
  return error ? error : driver("cuDevicePrimaryCtxRetain")(&context, 0);
}

int launch(int times) {
  void *library, *kernel;
  int error = driver("cuLibraryLoadData")(&library, planted_image());
  if (!error) error = driver("cuLibraryGetKernel")(&kernel, library, "kernel");
  const function launch_kernel = driver("cuLaunchKernel");
  while (!error && times-- > 0) error = launch_kernel(kernel, 1, 2, 3, 4, 5, 6, 7, NULL, &kernel, NULL);
  return error ? error : driver("cuCtxSynchronize")();
}

int load_as_before_cuda_12(void) {
  const function* table;
  void* module;
  const int error = driver("cuGetExportTable")(&table, runtime_table_id);
  return error ? error : table[1](&module, planted_image());
}

int multiply(void) {
  return cublasCreate_v2();
}

__attribute__((constructor)) static void be_slow_to_load(void) {
  stall(setting("STAND_IN_LIBRARY_S"));
}
