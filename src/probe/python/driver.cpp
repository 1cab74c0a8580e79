#include "probe/python/driver.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>

#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

void* library = nullptr;
pid_t watched_process = 0;
bool has_started = false;

template <typename... Arguments>
int cuda(const char* name, Arguments... arguments) {
  constexpr int not_found = 500;
  if (library == nullptr && has_started) library = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  auto* function = library != nullptr ? reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, name)) : nullptr;
  return function != nullptr ? function(arguments...) : not_found;
}

bool has_context(int device) {
  unsigned flags = 0;
  int is_active = 0;
  return cuda("cuDevicePrimaryCtxGetState", device, &flags, &is_active) == 0 && is_active != 0;
}

void journal_contexts() {
  int count = 0;
  if (!has_started || ::getpid() != watched_process || cuda("cuDeviceGetCount", &count) != 0) return;
  for (int device = 0; device < count; ++device) journal(entry::SawGpu{device, has_context(device)});
}

PyObject* journal_contexts_for_agent(PyObject*, PyObject*) {
  journal_contexts();
  return none();
}

PyObject* start_driver(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  library = ::dlopen(path, RTLD_LAZY);
  has_started = true;
  return integer(cuda("cuInit", 0U));
}

PyObject* device_uuids(PyObject*, PyObject*) {
  PyObject* uuids = PyList_New(0);
  int count = 0;
  cuda("cuDeviceGetCount", &count);
  for (int device = 0; device < count; ++device) {
    char uuid[16] = {};
    if (cuda("cuDeviceGetUuid_v2", uuid, device) != 0) cuda("cuDeviceGetUuid", uuid, device);
    append(uuids, bytes({uuid, sizeof uuid}));
  }
  return uuids;
}

constexpr int most_devices = 64;
void* contexts[most_devices];

PyObject* make_context(PyObject*, PyObject* arguments) {
  int device = 0;
  if (PyArg_ParseTuple(arguments, "i", &device) == 0) return nullptr;
  constexpr int invalid_device = 101;
  return integer(device < most_devices ? cuda("cuDevicePrimaryCtxRetain", &contexts[device], device) : invalid_device);
}

// Returns the first error of the contexts that were made here.
PyObject* synchronize(PyObject*, PyObject*) {
  int error = 0;
  for (void* context : contexts) {
    if (context == nullptr || error != 0) continue;
    error = cuda("cuCtxPushCurrent_v2", context);
    if (error != 0) break;
    error = cuda("cuCtxSynchronize");
    cuda("cuCtxPopCurrent_v2", &context);
  }
  return integer(error);
}

// Calls `action` with each device whose primary context exists, whoever made it, and with that context current.
template <typename Action>
void on_each_active_device(const Action& action) {
  int count = 0;
  cuda("cuDeviceGetCount", &count);
  for (int device = 0; device < count; ++device) {
    void* context = nullptr;
    if (!has_context(device) || cuda("cuDevicePrimaryCtxRetain", &context, device) != 0) continue;
    if (cuda("cuCtxPushCurrent_v2", context) == 0) {
      action(device);
      cuda("cuCtxPopCurrent_v2", &context);
    }
    cuda("cuDevicePrimaryCtxRelease_v2", device);
  }
}

PyObject* gpu_memory(PyObject*, PyObject*) {
  constexpr int compute_mode = 20;
  std::size_t used = 0;
  std::size_t all = 0;
  bool admits_others = true;
  on_each_active_device([&](int device) {
    std::size_t free = 0;
    std::size_t total = 0;
    int mode = 0;
    admits_others &= cuda("cuMemGetInfo_v2", &free, &total) == 0 &&
                     cuda("cuDeviceGetAttribute", &mode, compute_mode, device) == 0 && mode == 0;
    used += total - free;
    all += total;
  });
  return Py_BuildValue("(kk)", admits_others ? used : 0, admits_others ? all : 0);
}

PyObject* context_limits(PyObject*, PyObject*) {
  constexpr int printf_buffer = 1;
  constexpr int malloc_heap = 2;
  PyObject* limits = PyList_New(0);
  on_each_active_device([&](int) {
    for (const int which : {printf_buffer, malloc_heap}) {
      std::size_t size = 0;
      cuda("cuCtxGetLimit", &size, which);
      append(limits, integer(static_cast<long>(size)));
    }
  });
  return limits;
}

PyObject* watch_driver(PyObject*, PyObject*) {
  watched_process = ::getpid();
  Py_AtExit(journal_contexts);
  return none();
}

}  // namespace

void notice_driver_start(const char* variable, const void* caller) {
  if (has_started || caller == nullptr || std::strcmp(variable, "CUDA_VISIBLE_DEVICES") != 0) return;
  Dl_info place;
  if (::dladdr(caller, &place) == 0 || place.dli_fname == nullptr) return;
  if (std::strstr(place.dli_fname, "libcuda.so") == nullptr) return;
  has_started = true;
  note(entry::Obstructed{"it starts the GPU driver"});
  journal(entry::StartedDriver{place.dli_fname, ::getpid() != watched_process});
}

void add_driver(PyObject* module) {
  define(module, "watch_driver", watch_driver);
  define(module, "journal_contexts", journal_contexts_for_agent);
  define(module, "start_driver", start_driver);
  define(module, "device_uuids", device_uuids);
  define(module, "make_context", make_context);
  define(module, "context_limits", context_limits);
  define(module, "synchronize", synchronize);
  define(module, "gpu_memory", gpu_memory);
}

}  // namespace glowplug::probe
