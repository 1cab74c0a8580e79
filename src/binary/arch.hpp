#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace glowplug {

// What an image was compiled for. A GPU itself is only a capability, such as 86.
struct Arch {
  int number = 0;
  char suffix = 0;  // 'a': that chip alone; 'f': its family

  [[nodiscard]] std::string name() const;  // "sm_90a"
  auto operator<=>(const Arch&) const = default;
};

enum class ImageKind { cubin, ptx, lto };
std::string_view name_of(ImageKind kind);

// "sm_90a", "compute_90a" or "90a".
std::optional<Arch> parse_arch(std::string_view text);

// "8.6" for 86.
std::string dotted(int capability);

// sm_101 has been called sm_110 since CUDA 13.
constexpr int current_number(int capability) {
  return capability == 101 ? 110 : capability;
}

// By the architecture alone; whether the driver is new enough is another matter.
bool fits(ImageKind kind, Arch arch, int capability);

}  // namespace glowplug
