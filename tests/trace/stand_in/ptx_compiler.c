#include "stand_in.h"

int __cuda_CallJitEntryPoint(double seconds) {
  stall(seconds);
  return 0;
}
