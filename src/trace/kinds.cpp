#include "trace/kinds.hpp"

#include <algorithm>
#include <array>

namespace glowplug::trace {

std::span<const KindFacts> all_kinds() {
  static constexpr auto kinds = std::to_array<KindFacts>({
      {Kind::interpreter, "interpreter", "interpreter", 3},
      {Kind::import, "import", "import", 4},
      {Kind::bytecode, "bytecode", "compiling bytecode", 6},
      {Kind::library, "library", "loading libraries", 5},
      {Kind::disk, "disk", "waiting for the disk", 15},
      {Kind::driver_init, "driver-init", "starting the driver", 12},
      {Kind::context, "context", "CUDA context", 11},
      {Kind::kernel_load, "kernel-load", "loading kernels", 10},
      {Kind::jit, "ptx-jit", "PTX JIT", 14},
      {Kind::library_setup, "library-setup", "library set-up", 9},
      {Kind::compiler, "compiler", "compiler", 13},
      {Kind::driver, "driver", "driver calls", 7},
      {Kind::gpu_wait, "gpu-wait", "waiting for the GPU", 2},
      {Kind::lock, "lock", "waiting for a lock", 8},
      {Kind::listing, "listing", "listing a folder", 6},
      {Kind::wait, "wait", "waiting", 0},
      {Kind::program, "program", "the program", 0},
      {Kind::exit, "exit", "exit", 1},
  });
  static_assert(kinds.size() == static_cast<std::size_t>(Kind::exit) + 1);
  static_assert(std::ranges::is_sorted(kinds, {}, &KindFacts::kind));
  return kinds;
}

const KindFacts& facts_of(Kind kind) {
  return all_kinds()[static_cast<std::size_t>(kind)];
}

bool is_in_driver(Kind kind) {
  return kind == Kind::driver_init || kind == Kind::context || kind == Kind::kernel_load || kind == Kind::jit ||
         kind == Kind::library_setup || kind == Kind::driver || kind == Kind::gpu_wait;
}

std::string describe(Kind kind, const std::string& name, const std::string& where) {
  std::string text(facts_of(kind).label);
  if (!name.empty()) text += (kind == Kind::import ? " " : ": ") + name;
  return where.empty() ? text : text + " (" + where + ")";
}

std::string describe(const Phase& phase) {
  const bool is_own_file =
      phase.kind == Kind::disk && phase.name == facts_of(Kind::program).label && !phase.file.empty();
  return describe(phase.kind, is_own_file ? phase.file : phase.name, phase.where);
}

}  // namespace glowplug::trace
