/* Starts the GPU on another thread while a C or C++ program does other things. MIT licence.
 *
 *   glowplug_gpu* gpu = glowplug_start(0, NULL, NULL);
 *   ...
 *   if (glowplug_wait(gpu) != GLOWPLUG_READY) puts(glowplug_message(gpu));
 *
 * C99 or C++11, on Linux. Link with -pthread -ldl; no CUDA toolkit is needed.
 */
#ifndef GLOWPLUG_H
#define GLOWPLUG_H

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum glowplug_status {
  GLOWPLUG_READY,
  GLOWPLUG_NO_GPU,          /* no driver or no GPU, so nothing was done */
  GLOWPLUG_FAILED,          /* glowplug_driver_error() has the driver's code */
  GLOWPLUG_DEVICES_CHANGED, /* CUDA_VISIBLE_DEVICES changed after the start, too late to count */
  GLOWPLUG_FORKED           /* this is a fork, which cannot use its parent's CUDA */
} glowplug_status;

/* It lasts as long as the process, and its members are private. */
typedef struct glowplug_gpu {
  int device, driver_error;
  void (*rehearse)(void*);
  void* argument;
  char* visible_devices;
  pid_t process;
  sem_t done;
  glowplug_status status;
  char message[160];
  struct glowplug_gpu* older;
} glowplug_gpu;

/* Makes the primary context of `device`, then calls `rehearse(argument)`, unless it is null, with that context current.
 * Returns at once. Null means that there was no memory, and the other functions accept it. */
static inline glowplug_gpu* glowplug_start(int device, void (*rehearse)(void*), void* argument);
/* Any thread may call it, any number of times. */
static inline glowplug_status glowplug_wait(glowplug_gpu* gpu);
/* These two wait as well. */
static inline const char* glowplug_message(glowplug_gpu* gpu);
static inline int glowplug_driver_error(glowplug_gpu* gpu);

/* The rest is the implementation. */

/* glibc calls these handlers at exit before any from atexit(), and so before the driver's own. */
extern int __cxa_thread_atexit_impl(void (*)(void*), void*, void*) __attribute__((weak));

static glowplug_gpu* glowplug_newest_;
static __thread int glowplug_is_starter_;

static inline void glowplug_settle_(int milliseconds) {
  glowplug_gpu* gpu = glowplug_is_starter_ ? NULL : __atomic_load_n(&glowplug_newest_, __ATOMIC_ACQUIRE);
  for (; gpu; gpu = gpu->older) {
    int is_done = gpu->process != getpid();
    while (!is_done && milliseconds-- > 0) {
      sem_getvalue(&gpu->done, &is_done);
      if (!is_done) poll(NULL, 0, 1);
    }
  }
}

static inline void glowplug_before_exit_(void) {
  static __thread int has_waited;
  if (!has_waited) glowplug_settle_(10000);
  has_waited = 1;
}

static inline void glowplug_before_thread_exit_(void* unused) {
  (void)unused;
  glowplug_before_exit_();
}

/* Shorter, since some versions of glibc hold a lock here that the starting driver may want. */
static inline void glowplug_before_fork_(void) {
  glowplug_settle_(2000);
}

static inline int glowplug_check_(glowplug_gpu* gpu, const char* call, int code) {
  if (code == 0) return 1;
  gpu->driver_error = code;
  gpu->status = code == 34 || code == 100 ? GLOWPLUG_NO_GPU : GLOWPLUG_FAILED;
  snprintf(gpu->message, sizeof gpu->message, "%s: %s gave error %d for device %d",
           gpu->status == GLOWPLUG_NO_GPU ? "there is no GPU" : "the GPU did not start", call, code, gpu->device);
  return 0;
}

static inline int glowplug_find_(void* library, const char* name, void* function) {
  void* found = library ? dlsym(library, name) : NULL;
  memcpy(function, &found, sizeof found);
  return found != NULL;
}

static inline void* glowplug_work_(void* handle) {
  glowplug_gpu* gpu = (glowplug_gpu*)handle;
  void* cuda = dlopen("libcuda.so.1", RTLD_LAZY);
  int (*init)(unsigned), (*get_device)(int*, int), (*retain)(void**, int), (*set_current)(void*);
  int device = 0;
  void* context = NULL;
  glowplug_is_starter_ = 1;
  if (!glowplug_find_(cuda, "cuInit", &init) || !glowplug_find_(cuda, "cuDeviceGet", &get_device) ||
      !glowplug_find_(cuda, "cuDevicePrimaryCtxRetain", &retain) ||
      !glowplug_find_(cuda, "cuCtxSetCurrent", &set_current)) {
    gpu->status = GLOWPLUG_NO_GPU;
    strcpy(gpu->message, "the NVIDIA driver's libcuda.so.1 is not installed");
  } else if (glowplug_check_(gpu, "cuInit", init(0)) &&
             glowplug_check_(gpu, "cuDeviceGet", get_device(&device, gpu->device)) &&
             glowplug_check_(gpu, "cuDevicePrimaryCtxRetain", retain(&context, device)) &&
             glowplug_check_(gpu, "cuCtxSetCurrent", set_current(context))) {
    strcpy(gpu->message, "the GPU is ready");
    if (gpu->rehearse) gpu->rehearse(gpu->argument);
  }
  sem_post(&gpu->done);
  return NULL;
}

static inline int glowplug_spawn_(glowplug_gpu* gpu) {
  pthread_t thread;
  int failure;
#ifdef SIG_SETMASK /* the program's signals are not for this thread */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
#endif
  failure = pthread_create(&thread, NULL, glowplug_work_, gpu);
#ifdef SIG_SETMASK
  pthread_sigmask(SIG_SETMASK, &before, NULL);
#endif
  return failure == 0 && pthread_detach(thread) == 0;
}

static inline glowplug_gpu* glowplug_start(int device, void (*rehearse)(void*), void* argument) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  glowplug_gpu* gpu = (glowplug_gpu*)calloc(1, sizeof *gpu + (visible ? strlen(visible) + 1 : 0));
  if (!gpu) return NULL;
  gpu->device = device;
  gpu->rehearse = rehearse;
  gpu->argument = argument;
  gpu->visible_devices = visible ? strcpy((char*)(gpu + 1), visible) : NULL;
  gpu->process = getpid();
  sem_init(&gpu->done, 0, 0);
  while (!__atomic_compare_exchange_n(&glowplug_newest_, &gpu->older, gpu, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
  if (!gpu->older) {
    pthread_atfork(glowplug_before_fork_, NULL, NULL);
    atexit(glowplug_before_exit_);
    if (__cxa_thread_atexit_impl) __cxa_thread_atexit_impl(glowplug_before_thread_exit_, NULL, &glowplug_newest_);
  }
  if (!glowplug_spawn_(gpu)) {
    gpu->status = GLOWPLUG_FAILED;
    strcpy(gpu->message, "no thread could be started");
    sem_post(&gpu->done);
  }
  return gpu;
}

static inline glowplug_status glowplug_wait(glowplug_gpu* gpu) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  int is_same;
  if (!gpu) return GLOWPLUG_FAILED;
  if (gpu->process != getpid()) return gpu->status == GLOWPLUG_NO_GPU ? GLOWPLUG_NO_GPU : GLOWPLUG_FORKED;
  while (sem_wait(&gpu->done) != 0) {
  }
  sem_post(&gpu->done);
  is_same = visible && gpu->visible_devices ? !strcmp(visible, gpu->visible_devices) : visible == gpu->visible_devices;
  /* The driver may have read either value, so a change also outranks whatever error it gave. */
  return !is_same && (gpu->status == GLOWPLUG_READY || gpu->driver_error) ? GLOWPLUG_DEVICES_CHANGED : gpu->status;
}

static inline const char* glowplug_message(glowplug_gpu* gpu) {
  const glowplug_status status = glowplug_wait(gpu);
  if (status == GLOWPLUG_FORKED) return "CUDA cannot be used in a fork made after glowplug_start()";
  if (status == GLOWPLUG_DEVICES_CHANGED) return "CUDA_VISIBLE_DEVICES was changed after glowplug_start(), too late";
  return gpu ? gpu->message : "out of memory";
}

static inline int glowplug_driver_error(glowplug_gpu* gpu) {
  return glowplug_wait(gpu) == GLOWPLUG_FAILED && gpu ? gpu->driver_error : 0;
}

#ifdef __cplusplus
}

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>

namespace glowplug {

class StartError : public std::runtime_error {
 public:
  explicit StartError(glowplug_gpu* gpu) : runtime_error(glowplug_message(gpu)), code(glowplug_driver_error(gpu)) {}
  int code;  // the driver's, or 0
};

// It may be dropped at any time: the thread keeps what it needs.
class Startup {
 public:
  Startup(int device, std::function<void()> rehearse) : rehearsal_(std::make_shared<Rehearsal>()) {
    rehearsal_->function = std::move(rehearse);
    rehearsal_->kept = rehearsal_;
    gpu_ = glowplug_start(device, run, rehearsal_.get());
  }

  // True once the GPU is ready, false if there is none. Throws StartError, or what the rehearsal threw.
  bool wait() const {
    const glowplug_status status = glowplug_wait(gpu_);
    if (status != GLOWPLUG_READY && status != GLOWPLUG_NO_GPU) throw StartError(gpu_);
    if (rehearsal_->failure) std::rethrow_exception(rehearsal_->failure);
    return status == GLOWPLUG_READY;
  }
  const char* message() const { return glowplug_message(gpu_); }

 private:
  struct Rehearsal {
    std::function<void()> function;
    std::exception_ptr failure;
    std::shared_ptr<Rehearsal> kept;  // it lasts as long as the glowplug_gpu that points to it
  };

  static void run(void* argument) {
    Rehearsal& rehearsal = *static_cast<Rehearsal*>(argument);
    try {
      if (rehearsal.function) rehearsal.function();
    } catch (...) {
      rehearsal.failure = std::current_exception();
    }
  }

  std::shared_ptr<Rehearsal> rehearsal_;
  glowplug_gpu* gpu_;
};

inline Startup start(int device = 0, std::function<void()> rehearse = nullptr) {
  return Startup(device, std::move(rehearse));
}

}  // namespace glowplug
#endif
#endif
