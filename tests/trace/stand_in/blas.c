#include <complex.h>
#include <stdarg.h>

#include "stand_in.h"

// As in the real libraries, constants share a segment with the code.
const long cublasTable[] = {11, 22};

int cublasCreate_v2(void) {
  stall(setting("STAND_IN_BLAS_S"));
  return 0;
}

// Takes pairs of a whole and a real number, so that every register and much of the stack is used.
double complex cublasWeigh(int pairs, ...) {
  double complex sum = 0;
  va_list numbers;
  va_start(numbers, pairs);
  for (int place = 1; place <= pairs; ++place) {
    sum += place * va_arg(numbers, long);
    sum += place * va_arg(numbers, double) * I;
  }
  va_end(numbers);
  return sum;
}
