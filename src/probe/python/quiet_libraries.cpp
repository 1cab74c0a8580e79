#include "probe/python/quiet_libraries.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "probe/loaded_objects.hpp"
#include "probe/python/interpose.hpp"

namespace glowplug::probe {
namespace {

// Each is a whole name up to its first dot or dash, so that no libcustom_ops.so is taken for CUDA's.
constexpr std::string_view quiet_names[] = {
    "libcuda",        "libcudart",       "libnvidia",         "libnvrtc",
    "libnvJitLink",   "libnvvm",         "libcublas",         "libcublasLt",
    "libcudnn",       "libcufft",        "libcurand",         "libcusolver",
    "libcusparse",    "libcusparseLt",   "libcupti",          "libnccl",
    "libcufile",      "libnvshmem_host", "libtorch",          "libtorch_cpu",
    "libtorch_cuda",  "libtorch_python", "libtorch_nvshmem",  "libtorch_cuda_linalg",
    "libc10",         "libc10_cuda",     "libtriton",         "libjax_common",
    "libopenblas",    "libopenblasp",    "libscipy_openblas", "libscipy_openblas64_",
    "libmkl_core",    "libmkl_rt",       "libmkl_gnu_thread", "libmkl_intel_thread",
    "xla_cuda_plugin"};
constexpr std::string_view quiet_families[] = {"libcudnn_graph", "libcudnn_ops",       "libcudnn_cnn",
                                               "libcudnn_adv",   "libcudnn_heuristic", "libcudnn_engines"};

struct Handler {
  void (*function)(void*);
  void* argument;
};

// Handlers that one library has registered in a row. libc knows them as one, so their place in its order is kept.
struct Row {
  void* library;
  int count;
  Handler handlers[255];
};

bool is_keeping_apart = false;
bool is_skipping = false;
std::atomic_flag is_busy;
Row* open_row = nullptr;
void* last_library = nullptr;
bool is_last_library_quiet = false;

void run_row(void* address) {
  auto* row = static_cast<Row*>(address);
  open_row = nullptr;
  last_library = nullptr;
  if (is_skipping) return;
  while (row->count > 0) {
    const Handler handler = row->handlers[--row->count];
    handler.function(handler.argument);
  }
}

int register_for_real(Handler handler, void* library) {
  using Register = int (*)(void (*)(void*), void*, void*);
  return NEXT_NAMED(Register, "__cxa_atexit")(handler.function, handler.argument, library);
}

bool add_to_row(Handler handler, void* library) {
  if (library != last_library) is_last_library_quiet = is_quiet_library(LoadedObject::at(library).file());
  last_library = library;
  if (open_row != nullptr && (open_row->library != library || open_row->count == std::ssize(open_row->handlers)))
    open_row = nullptr;
  if (!is_last_library_quiet) return false;
  if (open_row == nullptr) {
    auto* row = static_cast<Row*>(std::calloc(1, sizeof(Row)));
    if (row == nullptr || register_for_real({run_row, row}, library) != 0) return false;
    row->library = library;
    open_row = row;
  }
  open_row->handlers[open_row->count++] = handler;
  return true;
}

int drop_destructors(dl_phdr_info* info, std::size_t, void*) {
  const LoadedObject library = LoadedObject::from(*info);
  if (!is_quiet_library(library.path)) return 0;
  for (const auto* entry = library.dynamic_section(); entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_FINI_ARRAYSZ)
      library.overwrite(reinterpret_cast<void**>(const_cast<ElfW(Xword)*>(&entry->d_un.d_val)), nullptr);
  }
  return 0;
}

}  // namespace

bool is_quiet_library(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  std::string_view name = path;
  name.remove_suffix(path.size() - std::min(path.find_first_of(".-"), path.size()));
  return std::ranges::count(quiet_names, name) > 0 ||
         std::ranges::any_of(quiet_families, [&](auto family) { return name.starts_with(family); });
}

void keep_quiet_handlers_apart() {
  is_keeping_apart = true;
}

void skip_quiet_teardown() {
  is_skipping = true;
  ::dl_iterate_phdr(drop_destructors, nullptr);
}

}  // namespace glowplug::probe

INTERPOSED int register_exit_handler(void (*)(void*), void*, void*) __asm__("__cxa_atexit");
int register_exit_handler(void (*function)(void*), void* argument, void* library) {
  using namespace glowplug::probe;
  // A handler that meets another thread here is merely not skipped.
  if (is_keeping_apart && library != nullptr && !is_busy.test_and_set()) {
    const bool is_added = add_to_row({function, argument}, library);
    is_busy.clear();
    if (is_added) return 0;
  }
  return register_for_real({function, argument}, library);
}
