#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <span>

namespace glowplug::probe {

// The program or one of its libraries, as the loader mapped it.
struct LoadedObject {
  const char* path = nullptr;  // "" for the program; null if there is no such object
  std::uintptr_t base = 0;
  std::span<const ElfW(Phdr)> segments;

  static LoadedObject from(const dl_phdr_info& info);
  // Unlike dladdr, this neither searches symbols nor waits for another thread's dlopen.
  static LoadedObject at(const void* address);
  // The first whose path holds this text, of those that were loaded after `previous`.
  static LoadedObject named(const char* text, const LoadedObject& previous);
  static LoadedObject named(const char* text) { return named(text, {}); }
  template <typename Action>
  static void for_each_named(const char* text, const Action& action) {
    for (LoadedObject object; (object = named(text, object));) action(object);
  }

  explicit operator bool() const { return path != nullptr; }
  [[nodiscard]] const ElfW(Phdr) * segment_at(const void* address, ElfW(Word) type = PT_LOAD) const;
  [[nodiscard]] bool is_code(const void* address) const;
  // The path, also for the program.
  [[nodiscard]] const char* file() const;

  [[nodiscard]] const ElfW(Dyn) * dynamic_section() const;
  // 0 if the object has no such entry.
  [[nodiscard]] std::uintptr_t dynamic_value(ElfW(Sxword) tag) const;
  template <typename T>
  [[nodiscard]] const T* dynamic_table(ElfW(Sxword) tag) const {
    const std::uintptr_t value = dynamic_value(tag);
    // The loader has added the base to some entries, and not to others.
    return reinterpret_cast<const T*>(value != 0 && value < base ? value + base : value);
  }

  // The relocations among which its imports are.
  [[nodiscard]] std::array<std::span<const ElfW(Rela)>, 2> import_tables() const;
  // Where the loader keeps the address of a function that the object takes from another; null if it takes none such.
  [[nodiscard]] void** import_of(const char* name) const;

  using Routine = void (*)();
  [[nodiscard]] std::span<const Routine> constructors() const;
  [[nodiscard]] std::span<const Routine> destructors() const;
  void run_destructors() const;
  void run_constructors() const;

  // Works also where the loader has made the page read-only.
  void overwrite(void** place, void* value) const;
};

const char* program_path();

}  // namespace glowplug::probe
