// The stand-in for libnvidia-ptxjitcompiler.
#include <unistd.h>

int __cuda_CallJitEntryPoint(int milliseconds) {
  return usleep(milliseconds * 1000);
}
