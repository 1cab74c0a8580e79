#include "probe/trace/import_patching.hpp"

#include <climits>
#include <cstring>

#include "probe/loaded_objects.hpp"
#include "probe/trace/call_rules.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/observer.hpp"
#include "probe/trace/wrappers.hpp"

namespace glowplug::probe {
namespace {

// True once for each object.
bool claim(const LoadedObject& object) {
  static std::array<std::atomic<std::uintptr_t>, 8191> seen;
  // An unloaded library's successor may get the same addresses, but hardly the same size too.
  const std::uintptr_t key = reinterpret_cast<std::uintptr_t>(object.dynamic_section()) ^ (object.base << 16) ^
                             reinterpret_cast<std::uintptr_t>(object.path);
  for (std::size_t tries = 0; tries < 64; ++tries) {
    auto& entry = seen[(key + tries) % seen.size()];
    std::uintptr_t held = entry.load(std::memory_order_relaxed);
    if (held == 0 && entry.compare_exchange_strong(held, key)) return true;
    if (held == key) return false;
  }
  return false;
}

bool needs_gpu_library(const LoadedObject& object) {
  const char* names = object.dynamic_table<char>(DT_STRTAB);
  if (names == nullptr) return false;
  for (const auto* entry = object.dynamic_section(); entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED && is_gpu_library(base_name(names + entry->d_un.d_val))) return true;
  }
  return false;
}

template <typename T>
const T* at_offset(const void* from, std::size_t bytes) {
  return bytes == 0 ? nullptr : reinterpret_cast<const T*>(static_cast<const char*>(from) + bytes);
}

// "libcublas.so.12" for an import of cublasCreate_v2@libcublas.so.12; null for one with no version.
const char* version_wanted(const LoadedObject& object, std::size_t symbol) {
  const auto* versions = object.dynamic_table<ElfW(Half)>(DT_VERSYM);
  if (versions == nullptr) return nullptr;
  for (const auto* file = object.dynamic_table<ElfW(Verneed)>(DT_VERNEED); file != nullptr;
       file = at_offset<ElfW(Verneed)>(file, file->vn_next)) {
    for (const auto* version = at_offset<ElfW(Vernaux)>(file, file->vn_aux); version != nullptr;
         version = at_offset<ElfW(Vernaux)>(version, version->vna_next)) {
      if (version->vna_other == (versions[symbol] & 0x7fff)) {
        return object.dynamic_table<char>(DT_STRTAB) + version->vna_name;
      }
    }
  }
  return nullptr;
}

// What lazy binding would choose: the global scope first, then the object's own dependencies.
void* definition_for(void* handle, const char* name, const char* version) {
  void* global = real_dlsym(RTLD_DEFAULT, name);
  // One that is not NVIDIA's is somebody's interposer, and carries no version.
  if (global != nullptr && (version == nullptr || !is_gpu_library(base_name(LoadedObject::at(global).file())))) {
    return global;
  }
  if (version == nullptr) return real_dlsym(handle, name);
  global = ::dlvsym(RTLD_DEFAULT, name, version);
  return global != nullptr ? global : ::dlvsym(handle, name, version);
}

void patch(const LoadedObject& object, void* handle, std::span<const ElfW(Rela)> relocations) {
  const auto* symbols = object.dynamic_table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = object.dynamic_table<char>(DT_STRTAB);
  for (const auto& relocation : relocations) {
    const auto type = ELF64_R_TYPE(relocation.r_info);
    if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
    const auto index = ELF64_R_SYM(relocation.r_info);
    if (symbols[index].st_shndx != SHN_UNDEF) continue;
    const char* name = names + symbols[index].st_name;
    const CallRule* rule = rule_for(name);
    // What NVIDIA's libraries ask of each other is private, and is timed from outside anyway.
    if (rule == nullptr || (rule->event == Event::library_setup && is_gpu_library(base_name(object.path)))) continue;
    auto** place = reinterpret_cast<void**>(object.base + relocation.r_offset);
    const bool is_unbound = type == R_X86_64_JUMP_SLOT && object.segment_at(*place) != nullptr;
    void* target = is_unbound ? definition_for(handle, name, version_wanted(object, index)) : *place;
    if (void* wrapper = wrapper_for(name, target); wrapper != target) object.overwrite(place, wrapper);
  }
}

void patch(const LoadedObject& object, void* handle) {
  for (const auto& table : object.import_tables()) patch(object, handle, table);
}

struct Candidate {
  LoadedObject object;
  std::array<char, PATH_MAX> path;  // a copy, since the object may be unloaded before we hold it
};

int find_candidate(dl_phdr_info* info, std::size_t /*size*/, void* data) {
  const LoadedObject object = LoadedObject::from(*info);
  if (!claim(object)) return 0;
  if (std::strchr(object.path, '/') != nullptr) library_loaded(object.path);
  if (!needs_gpu_library(object)) return 0;
  auto& candidate = *static_cast<Candidate*>(data);
  candidate.object = object;
  *::stpncpy(candidate.path.data(), object.path, candidate.path.size() - 1) = '\0';
  return 1;
}

}  // namespace

void patch_new_objects() {
  Candidate candidate;
  while (::dl_iterate_phdr(find_candidate, &candidate) != 0) {
    // This waits for a thread that is still relocating the object, and keeps it loaded.
    void* handle = real_dlopen(candidate.path[0] != '\0' ? candidate.path.data() : nullptr, RTLD_LAZY | RTLD_NOLOAD);
    if (handle != nullptr) {
      patch(candidate.object, handle);
      ::dlclose(handle);
    }
    ::dlerror();
  }
}

}  // namespace glowplug::probe
