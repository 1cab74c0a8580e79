#include "probe/trace/code_owners.hpp"

#include <array>

namespace glowplug::probe {

OwnedCode& code_of(std::uintptr_t handle) {
  constexpr int bits = 14;
  constexpr int tries = 8;
  static std::array<OwnedCode, (1 << bits) + tries> table;
  OwnedCode* const home = &table[(handle * 0x9E3779B97F4A7C15) >> (64 - bits)];
  for (OwnedCode* entry = home; entry != home + tries; ++entry) {
    std::uintptr_t held = entry->handle.load(std::memory_order_relaxed);
    if (held == handle || (held == 0 && entry->handle.compare_exchange_strong(held, handle))) return *entry;
  }
  home->handle = handle;
  home->owner = nullptr;
  home->used_by = 0;
  return *home;
}

}  // namespace glowplug::probe
