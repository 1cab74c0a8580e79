#pragma once

#include <atomic>
#include <cstdint>

// With lazy loading, the call that pays for some GPU code names it only by a handle. This table leads from the handle
// back to the library that holds the code. When it is crowded it forgets, which costs a name and nothing else.
namespace glowplug::probe {

struct OwnedCode {
  std::atomic<std::uintptr_t> handle;
  std::atomic<const void*> owner;
  std::atomic<std::uint64_t> used_by;  // a bit for each kind of call that has been given the handle
};

OwnedCode& code_of(std::uintptr_t handle);

}  // namespace glowplug::probe
