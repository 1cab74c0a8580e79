// A library, or a program, that loads its fat binaries one after another, as a CUDA runtime does.
#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>

__asm__(".pushsection .nv_fatbin, \"a\"\n.balign 8\nimages: .incbin \"images.fatbin\"\n.popsection");
extern const char images[] __attribute__((visibility("hidden")));

#define CALL(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))(__VA_ARGS__)

int load(int count) {
  void *context, *module;
  int error = CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, &context, 0) || CALL(cuCtxSetCurrent, context);
  for (const char* image = images; count-- > 0 && !error; image += 16 + *(const size_t*)(image + 8)) {
    error = CALL(cuModuleLoadData, &module, image);
  }
  return error;
}

int main(int count, char** arguments) {
  return load(atoi(arguments[1]));
}
