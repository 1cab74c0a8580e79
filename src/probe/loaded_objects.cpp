#include "probe/loaded_objects.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstring>

namespace glowplug::probe {

LoadedObject LoadedObject::from(const dl_phdr_info& info) {
  return {info.dlpi_name, info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}};
}

LoadedObject LoadedObject::at(const void* address) {
  struct Search {
    const void* address;
    LoadedObject found;
  } search{address, {}};
  if (address == nullptr) return {};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        if (reinterpret_cast<std::uintptr_t>(wanted.address) < info->dlpi_addr) return 0;
        if (from(*info).segment_at(wanted.address) == nullptr) return 0;
        wanted.found = from(*info);
        return 1;
      },
      &search);
  return search.found;
}

LoadedObject LoadedObject::named(const char* text, const LoadedObject& previous) {
  struct Search {
    const char* text;
    const char* to_pass;
    LoadedObject found;
  } search{text, previous.path, {}};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        if (wanted.to_pass == nullptr && std::strstr(info->dlpi_name, wanted.text) != nullptr)
          wanted.found = from(*info);
        if (wanted.to_pass == info->dlpi_name) wanted.to_pass = nullptr;
        return wanted.found ? 1 : 0;
      },
      &search);
  return search.found;
}

const ElfW(Phdr) * LoadedObject::segment_at(const void* address, ElfW(Word) type) const {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - base;
  for (const auto& segment : segments) {
    if (segment.p_type == type && offset - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

bool LoadedObject::is_code(const void* address) const {
  const auto* segment = segment_at(address);
  return segment != nullptr && (segment->p_flags & PF_X) != 0;
}

const char* LoadedObject::file() const {
  if (path == nullptr) return "";
  return *path != '\0' ? path : program_path();
}

const ElfW(Dyn) * LoadedObject::dynamic_section() const {
  for (const auto& segment : segments) {
    if (segment.p_type == PT_DYNAMIC) return reinterpret_cast<const ElfW(Dyn)*>(base + segment.p_vaddr);
  }
  return nullptr;
}

std::uintptr_t LoadedObject::dynamic_value(ElfW(Sxword) tag) const {
  for (const auto* entry = dynamic_section(); entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

std::array<std::span<const ElfW(Rela)>, 2> LoadedObject::import_tables() const {
  using Relocation = ElfW(Rela);
  // Code built with -fno-plt has its imports in the second, after the many relocations that name no symbol.
  const std::size_t skipped = dynamic_value(DT_RELACOUNT);
  return {
      std::span(dynamic_table<Relocation>(DT_JMPREL), dynamic_value(DT_PLTRELSZ) / sizeof(Relocation)),
      std::span(dynamic_table<Relocation>(DT_RELA) + skipped, dynamic_value(DT_RELASZ) / sizeof(Relocation) - skipped)};
}

void** LoadedObject::import_of(const char* name) const {
  const auto* symbols = dynamic_table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = dynamic_table<char>(DT_STRTAB);
  for (const auto& table : import_tables()) {
    for (const auto& each : table) {
      const auto type = ELF64_R_TYPE(each.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      if (std::strcmp(names + symbols[ELF64_R_SYM(each.r_info)].st_name, name) == 0)
        return reinterpret_cast<void**>(base + each.r_offset);
    }
  }
  return nullptr;
}

std::span<const LoadedObject::Routine> LoadedObject::destructors() const {
  return {dynamic_table<Routine>(DT_FINI_ARRAY), dynamic_value(DT_FINI_ARRAYSZ) / sizeof(Routine)};
}

void LoadedObject::run_destructors() const {
  const auto routines = destructors();
  std::for_each(routines.rbegin(), routines.rend(), [](Routine routine) { routine(); });
  if (const char* last = dynamic_table<char>(DT_FINI)) reinterpret_cast<Routine>(const_cast<char*>(last))();
}

std::span<const LoadedObject::Routine> LoadedObject::constructors() const {
  return {dynamic_table<Routine>(DT_INIT_ARRAY), dynamic_value(DT_INIT_ARRAYSZ) / sizeof(Routine)};
}

void LoadedObject::run_constructors() const {
  for (const Routine routine : constructors()) routine();
}

void LoadedObject::overwrite(void** place, void* value) const {
  const auto* segment = segment_at(place);
  if (segment == nullptr || (segment->p_flags & PF_W) == 0) return;
  const std::uintptr_t page_size = ::getpagesize();
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(place) & ~(page_size - 1);
  const auto* sealed = segment_at(place, PT_GNU_RELRO);
  // The loader seals whole pages only.
  if (sealed == nullptr || page + page_size > base + sealed->p_vaddr + sealed->p_memsz) {
    *place = value;
    return;
  }
  // Another thread could seal the page again under our hands. To miss a hook is better than to wait or crash.
  static std::atomic_flag is_busy;
  if (is_busy.test_and_set()) return;
  if (::mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) == 0) {
    *place = value;
    ::mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
  }
  is_busy.clear();
}

const char* program_path() {
  static std::array<char, PATH_MAX> path;
  if (path[0] == '\0' && ::readlink("/proc/self/exe", path.data(), path.size() - 1) < 0) return "";
  return path.data();
}

}  // namespace glowplug::probe
