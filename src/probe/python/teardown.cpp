#include "probe/python/teardown.hpp"

#include <atomic>
#include <cstdlib>

#include "probe/loaded_objects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/quiet_libraries.hpp"

namespace glowplug::probe {
namespace {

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

// Any other library's keep their own places.
struct LoneHandler {
  Handler handler;
  void* library;
};

struct Skipped {
  Skipped* next;
  std::uintptr_t start, end;
};

Skipped* skipped = nullptr;
bool is_keeping_apart = false;
bool is_skipping = false;
std::atomic_flag is_busy;
Row* open_row = nullptr;
void* last_library = nullptr;
bool is_last_library_quiet = false;

void run_lone_handler(void* address) {
  const auto* lone = static_cast<LoneHandler*>(address);
  if (!is_skipped(lone->library)) lone->handler.function(lone->handler.argument);
}

void run_row(void* address) {
  auto* row = static_cast<Row*>(address);
  open_row = nullptr;
  last_library = nullptr;
  if (is_skipping || is_skipped(row->library)) return;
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

bool add_alone(Handler handler, void* library) {
  auto* lone = static_cast<LoneHandler*>(std::malloc(sizeof(LoneHandler)));
  if (lone == nullptr) return false;
  *lone = {handler, library};
  return register_for_real({run_lone_handler, lone}, library) == 0;
}

void drop_destructors(const LoadedObject& library) {
  for (const auto* entry = library.dynamic_section(); entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_FINI_ARRAYSZ)
      library.overwrite(reinterpret_cast<void**>(const_cast<ElfW(Xword)*>(&entry->d_un.d_val)), nullptr);
  }
}

int drop_if_quiet(dl_phdr_info* info, std::size_t, void*) {
  if (const LoadedObject library = LoadedObject::from(*info); is_quiet_library(library.path)) drop_destructors(library);
  return 0;
}

int skip_if_named(dl_phdr_info* info, std::size_t, void* path) {
  const LoadedObject library = LoadedObject::from(*info);
  if (library.path != *static_cast<std::string_view*>(path)) return 0;
  drop_destructors(library);
  for (const auto& segment : library.segments) {
    auto* added = segment.p_type == PT_LOAD ? static_cast<Skipped*>(std::malloc(sizeof(Skipped))) : nullptr;
    if (added == nullptr) continue;
    *added = {skipped, library.base + segment.p_vaddr, library.base + segment.p_vaddr + segment.p_memsz};
    skipped = added;
  }
  return 1;
}

}  // namespace

bool is_skipped(const void* place) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  for (const Skipped* each = skipped; each != nullptr; each = each->next) {
    if (each->start <= address && address < each->end) return true;
  }
  return false;
}

void keep_quiet_handlers_apart() {
  is_keeping_apart = true;
}

void skip_quiet_teardown() {
  is_skipping = true;
  ::dl_iterate_phdr(drop_if_quiet, nullptr);
}

void skip_teardown(std::string_view path) {
  ::dl_iterate_phdr(skip_if_named, &path);
}

}  // namespace glowplug::probe

INTERPOSED int register_exit_handler(void (*)(void*), void*, void*) __asm__("__cxa_atexit");
int register_exit_handler(void (*function)(void*), void* argument, void* library) {
  using namespace glowplug::probe;
  // A handler that meets another thread here is merely not skipped.
  if (is_keeping_apart && library != nullptr && !is_busy.test_and_set()) {
    const bool is_added = add_to_row({function, argument}, library);
    is_busy.clear();
    if (is_added || add_alone({function, argument}, library)) return 0;
  }
  return register_for_real({function, argument}, library);
}
