#include "doctor/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "binary/arch.hpp"

namespace glowplug::doctor {
namespace {

struct TorchWheels {
  const char* index;
  int oldest_driver_cuda;
  int oldest_gpu;
  int newest_gpu;
  int oldest_python;  // of Python 3
  int newest_python;
};

// Newest first, from PyTorch's RELEASE.md. Each index keeps the releases that were built for it.
constexpr std::array<TorchWheels, 5> torch_wheels{{{"cu130", 13000, 75, 121, 10, 15},
                                                   {"cu126", 12000, 50, 90, 9, 15},
                                                   {"cu128", 12000, 75, 120, 9, 14},
                                                   {"cu118", 11000, 50, 90, 8, 13},
                                                   {"cu102", 10020, 37, 75, 7, 10}}};

}  // namespace

std::string gpu_text(const Machine::Gpu& gpu) {
  const std::string architecture = fmt::format("sm_{}", gpu.capability);
  return gpu.name.empty() || gpu.name == architecture ? architecture : fmt::format("{} ({})", gpu.name, architecture);
}

std::string cuda_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string torch_arch_list(const Machine& target) {
  Strings capabilities;
  for (const auto& gpu : target.gpus) capabilities.push_back(dotted(gpu.capability));
  return shell_quote(join(capabilities, ";"));
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 10'000) return fmt::format("{} bytes", bytes);
  return bytes < (10U << 20U) ? fmt::format("{} KiB", bytes >> 10U) : fmt::format("{} MiB", bytes >> 20U);
}

std::string first_few(const Strings& sentences) {
  constexpr std::size_t shown = 4;
  if (sentences.size() <= shown + 1) return join(sentences, "\n");
  return fmt::format("{}\nThere are {} more like these.", join({sentences.begin(), sentences.begin() + shown}, "\n"),
                     sentences.size() - shown);
}

std::vector<int> release_of(std::string_view version) {
  std::vector<int> numbers;
  for (const auto& part : split(version, '.')) {
    int number = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
    if (error == std::errc()) numbers.push_back(number);
    if (error != std::errc() || *end != '\0') break;
  }
  return numbers;
}

std::string quoted_path(const fs::path& path) {
  return shell_quote(path.native());
}

std::string python_line(const Facts& facts, std::string_view arguments) {
  return fmt::format("{} {}\n", facts.python ? quoted_path(facts.python->executable) : "python", arguments);
}

std::string warm_arguments(const Facts& facts) {
  std::string arguments = " --python " + quoted_path(facts.python->executable);
  for (const Package& package : facts.packages) {
    // warm leaves the script's folder alone unless it is named.
    if (package.imported.origin == Copy::Origin::script_folder) arguments += " " + quoted_path(package.imported.path);
  }
  return arguments;
}

std::string remove_override(const Override& through) {
  if (through.is_whole_value) return fmt::format("unset {}\n", through.variable);
  std::string patterns;
  for (const auto& entry : through.entries) patterns += " -e " + shell_quote(entry);
  const char* separators = through.variable == "LD_PRELOAD" ? "': '" : ":";
  return fmt::format("export {0}=\"$(printenv {0} | tr {1} '\\n' | grep -vxF{2} | paste -sd: -)\"\n", through.variable,
                     separators, patterns);
}

std::string install_suitable_torch(const Facts& facts) {
  const Machine& target = facts.target;
  const auto wheels = std::ranges::find_if(torch_wheels, [&](const TorchWheels& each) {
    const auto& python = facts.python;
    if (python && (!python->is_at_least(3, each.oldest_python) || python->is_at_least(3, each.newest_python + 1)))
      return false;
    return (target.cuda_version == 0 || target.cuda_version >= each.oldest_driver_cuda) &&
           std::ranges::all_of(target.gpus, [&](const Machine::Gpu& gpu) {
             return gpu.capability >= each.oldest_gpu && gpu.capability <= each.newest_gpu;
           });
  });
  if (wheels != torch_wheels.end()) {
    return python_line(
        facts, fmt::format("-m pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/{}",
                           wheels->index));
  }
  const std::string toolkit =
      target.cuda_version > 0 ? " with CUDA " + cuda_text(target.cuda_version) + " or older" : "";
  return advice(fmt::format("No current wheel of torch suits this Python, GPU and driver. Build one{}:", toolkit)) +
         fmt::format("export TORCH_CUDA_ARCH_LIST={}\n", torch_arch_list(target));
}

}  // namespace glowplug::doctor
