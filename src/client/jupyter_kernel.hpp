#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

// The kernel spec through which Jupyter starts ipykernel under `glowplug run`.
namespace glowplug {

struct KernelChoice {
  std::string name = "glowplug";
  std::optional<std::string> python;
  std::optional<std::string> display_name;
  std::optional<fs::path> prefix;  // of an environment; without it the kernel is the user's
};

// Each returns the kernel's folder. Neither touches a kernel that glowplug did not install.
fs::path install_kernel(const KernelChoice& choice, const Environment& environment);
fs::path remove_kernel(const KernelChoice& choice, const Environment& environment);

}  // namespace glowplug
