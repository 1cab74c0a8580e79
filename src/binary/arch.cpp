#include "binary/arch.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace glowplug {
namespace {

// A Tegra chip shares cubins with no other, even of its own generation.
bool is_tegra(int capability) {
  return capability == 32 || capability == 53 || capability == 62 || capability == 72 || capability == 87;
}

}  // namespace

std::string Arch::name() const {
  return suffix == 0 ? fmt::format("sm_{}", number) : fmt::format("sm_{}{}", number, suffix);
}

std::string_view name_of(ImageKind kind) {
  if (kind == ImageKind::cubin) return "cubin";
  return kind == ImageKind::ptx ? "ptx" : "lto";
}

std::optional<Arch> parse_arch(std::string_view text) {
  for (const std::string_view prefix : {"sm_", "compute_"}) {
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  Arch arch;
  if (text.ends_with('a') || text.ends_with('f')) {
    arch.suffix = text.back();
    text.remove_suffix(1);
  }
  const auto number = parse_integer(text);
  if (!number || *number < 10 || *number > 999) return std::nullopt;
  arch.number = static_cast<int>(*number);
  return arch;
}

std::string dotted(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

bool fits(ImageKind kind, Arch arch, int capability) {
  const int built = current_number(arch.number);
  const int gpu = current_number(capability);
  if (kind == ImageKind::lto || built > gpu) return false;
  if (built == gpu) return true;
  if (arch.suffix == 'a') return false;
  if (kind == ImageKind::ptx && arch.suffix == 0) return true;
  return built / 10 == gpu / 10 && !is_tegra(built) && !is_tegra(gpu);
}

}  // namespace glowplug
