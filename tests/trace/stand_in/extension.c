// A library that carries the real fat binary in the file FATBIN, and gives it to whichever driver the loader finds.
#include <dlfcn.h>

__asm__(".section .nv_fatbin, \"a\"\n.balign 8\nfatbin: .incbin \"" FATBIN "\"\n.text");
extern const char fatbin[] __attribute__((visibility("hidden")));

typedef int (*function)();

int launch(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module;
  int error = ((function)dlsym(driver, "cuInit"))(0);
  if (!error) error = ((function)dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0);
  if (!error) error = ((function)dlsym(driver, "cuCtxSetCurrent"))(context);
  return error ? error : ((function)dlsym(driver, "cuModuleLoadData"))(&module, fatbin);
}
