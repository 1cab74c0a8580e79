#include "probe/snapshot/missing_folders.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <string_view>

#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {
namespace {

// The loader's record of a folder. Behind it come a state for each subfolder for a kind of CPU, a state for the folder
// itself, and the name. The records of all search paths form one list, which ends with the system's folders.
struct Folder {
  enum State : int { unknown, missing, present };

  Folder* next;
  const char* path_kind;
  const char* library;
  const char* name;
  std::size_t name_length;

  [[nodiscard]] std::span<State> states() const {
    return {at<State>(address_of(this + 1)), at<State>(address_of(name))};
  }
};

bool is_folder(const Folder* folder) {
  constexpr std::size_t most_states = 1024;
  if (address_of(folder) % alignof(Folder) != 0 || !is_readable(folder) || !is_readable(&folder->name_length))
    return false;
  const std::uint64_t state_bytes = address_of(folder->name) - address_of(folder + 1);
  if (state_bytes == 0 || state_bytes > most_states * sizeof(int) || state_bytes % sizeof(int) != 0) return false;
  if (!is_readable(folder->path_kind) || !is_readable(folder->name)) return false;
  const std::string_view kind = folder->path_kind;
  return (kind == "LD_LIBRARY_PATH" || kind == "RUNPATH" || kind == "RPATH") &&
         std::strlen(folder->name) == folder->name_length &&
         std::ranges::all_of(folder->states(), [](unsigned state) { return state <= Folder::present; });
}

// The list's head is somewhere among these.
std::span<Folder*> loader_variables() {
  void* start = ::dlsym(RTLD_DEFAULT, "_rtld_global");
  Dl_info info{};
  void* symbol = nullptr;
  if (start == nullptr || ::dladdr1(start, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return {};
  return {static_cast<Folder**>(start), static_cast<ElfW(Sym)*>(symbol)->st_size / sizeof(void*)};
}

}  // namespace

void forget_missing_folders() {
  for (const Folder* folder : loader_variables()) {
    for (; folder != nullptr && is_folder(folder); folder = folder->next) {
      if (folder->states().back() == Folder::missing) std::ranges::fill(folder->states(), Folder::unknown);
    }
  }
}

}  // namespace glowplug::snapshot
