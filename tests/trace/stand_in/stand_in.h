#pragma once

#include <stdlib.h>
#include <time.h>

// Stands for a fat binary: what it costs to load, what it costs to compile, and the error that loading ends in.
struct image {
  double load_s;
  double jit_s;
  int error;
};

// Like the real driver, it does not come back early for a signal.
static inline void stall(double seconds) {
  struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
  while (seconds > 0 && nanosleep(&left, &left) != 0) {
  }
}

static inline double setting(const char* name) {
  return getenv(name) ? atof(getenv(name)) : 0;
}

static const unsigned char runtime_table_id[16] = {0x6b, 0xd5, 0xfb, 0x6c, 0x5b, 0xf4, 0xe7, 0x4a,
                                                   0x89, 0x87, 0xd9, 0x39, 0x12, 0xfd, 0x9d, 0xf9};
