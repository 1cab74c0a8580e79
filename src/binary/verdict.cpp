#include "binary/verdict.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

namespace glowplug {
namespace {

namespace cuda_error {
constexpr int driver_too_old = 35;
constexpr int no_device = 100;
constexpr int no_image = 209;
constexpr int invalid_ptx = 218;
constexpr int ptx_too_new = 222;
constexpr int symbol_not_found = 500;
}  // namespace cuda_error

constexpr Version first_lazy_isa{7, 7};  // CUDA 11.7 brought lazy loading
constexpr std::size_t most_kernels_named = 20;

using Containers = std::vector<const Container*>;

bool is_ptx(const Image& image) {
  return image.kind == ImageKind::ptx;
}

constexpr int orin = 87;
constexpr Version orin_unified{13, 2};  // with the driver for other Arm machines

bool fits_unified_orin(const Image& image, const Target& target) {
  return target.capability == orin && target.driver.cuda >= orin_unified && fits(image.kind, image.arch, 86);
}

std::set<int> generations_of(const Container& container) {
  std::set<int> majors;
  for (const Image& image : container.images) majors.insert(current_number(image.arch.number) / 10);
  return majors;
}

bool is_general(const Container* container) {
  return generations_of(*container).size() >= 4;
}

// Kernels that need features which this GPU lacks. Their callers check for those.
bool is_for_special_features(const Container& container, int capability) {
  return std::ranges::all_of(container.images, [&](const Image& image) {
    return image.arch.suffix != 0 || current_number(image.arch.number) > current_number(capability);
  });
}

// A library such as cuBLAS keeps kernels for each chip in containers of their own and picks among them. Two lists of
// architectures may be a slip in a build; three, of which two name one generation each, are a design.
bool picks_by_chip(const Containers& containers) {
  std::set<std::set<Arch>> lists;
  std::set<int> generations;
  for (const Container* container : containers) {
    std::set<Arch> list;
    for (const Image& image : container->images) list.insert(image.arch);
    lists.insert(std::move(list));
    if (std::set<int> own = generations_of(*container); own.size() == 1) generations.merge(own);
    if (lists.size() >= 3 && generations.size() >= 2) return true;
  }
  return false;
}

// The containers with code, by what the driver would do with each.
struct Sorted {
  Containers all;
  Containers native;
  Containers jit;
  Containers missing;

  void add(const Container& container, const Target& target) {
    const Image* image = choose_image(container, target);
    all.push_back(&container);
    (image == nullptr ? missing : is_ptx(*image) ? jit : native).push_back(&container);
  }
  [[nodiscard]] bool has_usable() const { return !native.empty() || !jit.empty(); }
};

// Device linking leaves a container with no PTX. If that does not fit, the driver links the relocatable ones again.
void drop_relinkable(Sorted& sorted) {
  const auto is_relocatable = [](const Container* each) { return each->placement == Placement::relocatable; };
  if (std::ranges::any_of(sorted.missing, is_relocatable)) return;
  std::set<Arch> compiled;
  for (const Container* container : sorted.all) {
    if (!is_relocatable(container)) continue;
    for (const Image& image : container->images) compiled.insert({image.arch.number});
  }
  std::erase_if(sorted.missing, [&](const Container* container) {
    return std::ranges::all_of(container->images,
                               [&](const Image& image) { return !is_ptx(image) && compiled.contains(image.arch); });
  });
}

std::string demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  return text ? text.get() : name;
}

// Empties `missing` of containers whose kernels all stand in a usable one too, and returns the names that remain.
Strings drop_duplicates(Sorted& sorted) {
  std::set<std::string_view> present;
  for (const Containers* usable : {&sorted.native, &sorted.jit}) {
    for (const Container* container : *usable) present.insert(container->kernels.begin(), container->kernels.end());
  }
  std::erase_if(sorted.missing, [&](const Container* container) {
    return !container->kernels.empty() &&
           std::ranges::all_of(container->kernels, [&](const auto& kernel) { return present.contains(kernel); });
  });
  Strings names;
  for (const Container* container : sorted.missing) {
    for (const std::string& kernel : container->kernels) {
      if (names.size() < most_kernels_named && present.insert(kernel).second) names.push_back(demangled(kernel));
    }
  }
  return names;
}

// The oldest ISA among PTX that fits the GPU, which the container has only if the driver cannot compile it.
Version unusable_isa(const Container& container, int capability) {
  Version oldest;
  for (const Image& image : container.images) {
    if (!is_ptx(image) || !fits(image.kind, image.arch, capability)) continue;
    oldest = oldest ? std::min(oldest, image.version) : image.version;
  }
  return oldest;
}

void fail(Judgement& judgement, int error, std::string cause) {
  judgement.verdict = Verdict::fails;
  judgement.error = error;
  judgement.cause = std::move(cause);
  judgement.jit_containers.clear();
  judgement.ptx_bytes = 0;
}

// A lone PTX file goes to the compiler unasked, and device linking that fails leaves the kernels undefined.
int error_without_image(const Containers& missing) {
  const Container& first = *missing.front();
  const bool is_lone_ptx = is_ptx(first.images.front()) && first.images.front().payload.size == first.extent.size;
  if (is_lone_ptx) return cuda_error::invalid_ptx;
  const bool is_linked = std::ranges::count(missing, Placement::relocatable, &Container::placement) > 0;
  return is_linked ? cuda_error::symbol_not_found : cuda_error::no_image;
}

void fail_for_lack_of_images(Judgement& judgement, const Sorted& sorted, const Target& target) {
  judgement.missing_matters = sorted.has_usable();
  Version isa;
  bool only_lto = true;
  for (const Container* container : sorted.missing) {
    isa = std::max(isa, unusable_isa(*container, target.capability));
    for (const Image& image : container->images) only_lto &= image.kind == ImageKind::lto;
  }
  const std::string gpu = Arch{target.capability}.name();
  if (isa) {
    fail(judgement, cuda_error::ptx_too_new,
         fmt::format("its PTX has ISA {}, and driver {} compiles up to {}", isa.text(), target.driver.name,
                     target.driver.ptx_isa.text()));
  } else if (only_lto) {
    fail(judgement, cuda_error::no_image, "it has only LTO-IR, which must be linked before a driver can load it");
  } else if (sorted.has_usable()) {
    fail(judgement, error_without_image(sorted.missing),
         fmt::format("part of it has no cubin or PTX that fits {}", gpu));
  } else {
    fail(judgement, error_without_image(sorted.missing), fmt::format("it has no cubin or PTX that fits {}", gpu));
  }
}

void check_driver(Judgement& judgement, const GpuCode& code, const Target& target) {
  const Driver& driver = target.driver;
  const std::string gpu = Arch{target.capability}.name();
  const std::string first = driver_of_toolkit(first_toolkit_for(target.capability));
  const int last = newest_driver_for(target.capability).branch;
  // Each generation's first driver came out a branch or two before its first toolkit.
  constexpr int head_start = 10;
  if (driver.branch + head_start < leading_version(first).major_part) {
    fail(judgement, cuda_error::no_device, fmt::format("driver {} is older than {} itself", driver.name, gpu));
  } else if (last_toolkit_for(target.capability) && target.capability < 75 && driver.branch > last) {
    fail(judgement, cuda_error::no_device, fmt::format("the last driver for {} is {}", gpu, last));
  } else if (!driver.runs(code.toolkit) && (code.uses_runtime || judgement.verdict == Verdict::native)) {
    const std::string also =
        judgement.verdict == Verdict::fails ? fmt::format("; and {} (error {})", judgement.cause, judgement.error) : "";
    const std::string least = least_driver_for_toolkit(code.toolkit);
    fail(judgement, cuda_error::driver_too_old,
         fmt::format("it was built with CUDA {}, which needs {}, not {}{}", code.toolkit.text(),
                     least.empty() ? "a later driver" : "driver " + least + " or later", driver.name, also));
  }
}

void note_jit(Judgement& judgement, const Containers& compiled, const GpuCode& code, const Target& target) {
  for (const Container* container : compiled) {
    judgement.jit_containers.push_back(container - code.containers.data());
    judgement.ptx_bytes += choose_image(*container, target)->size;
  }
  judgement.verdict = compiled.empty() ? Verdict::native : Verdict::jit;
}

// A library loads what suits the GPU from among its embedded containers, so the best of them decides.
Judgement judge_embedded(const Sorted& embedded, const GpuCode& code, const Target& target) {
  Judgement judgement;
  if (embedded.has_usable()) {
    // cuFFT leaves some GPUs of its time to a catalogue of PTX, from which it compiles a piece for each plan.
    const Version first = first_toolkit_for(target.capability);
    const bool is_by_design = first && first <= code.toolkit && picks_by_chip(embedded.all);
    note_jit(judgement, embedded.native.empty() && !is_by_design ? embedded.jit : Containers(), code, target);
  } else {
    judgement.missing_containers = embedded.missing.size();
    fail_for_lack_of_images(judgement, embedded, target);
  }
  return judgement;
}

Judgement judge_registered(Sorted& sorted, const Sorted& embedded, const GpuCode& code, const Target& target) {
  Judgement judgement;
  drop_relinkable(sorted);
  judgement.missing_kernels = drop_duplicates(sorted);
  judgement.missing_containers = sorted.missing.size();

  Containers everything = sorted.all;
  everything.insert(everything.end(), embedded.all.begin(), embedded.all.end());
  const bool by_chip = picks_by_chip(everything);
  const bool are_few = sorted.missing.size() * 2 < sorted.all.size();
  const bool has_general_kernels =
      std::ranges::count_if(sorted.missing, is_general) * 10 < std::ranges::count_if(sorted.all, is_general);
  // Such a library, built mostly for this GPU and loading lazily, never asks for the PTX of other chips' kernels. So it
  // does not matter whether the driver could compile that.
  const auto has_unusable_ptx = [&](const Container* each) { return bool(unusable_isa(*each, target.capability)); };
  const std::size_t as_ptx = sorted.jit.size() + std::ranges::count_if(sorted.missing, has_unusable_ptx);
  const bool leaves_ptx_alone = by_chip && sorted.native.size() + embedded.native.size() >= as_ptx;
  const auto is_meant_for_others = [&](const Container* container) {
    if (const Version isa = unusable_isa(*container, target.capability))
      return leaves_ptx_alone && isa >= first_lazy_isa;
    if (is_for_special_features(*container, target.capability)) return true;
    if (by_chip) return has_general_kernels || !is_general(container);
    return are_few && generations_of(*container).size() == 1;
  };
  const Version last_toolkit = last_toolkit_for(target.capability);
  const bool is_retired = last_toolkit && code.toolkit > last_toolkit && !sorted.missing.empty();
  if (!sorted.has_usable() || is_retired || !std::ranges::all_of(sorted.missing, is_meant_for_others)) {
    fail_for_lack_of_images(judgement, sorted, target);
    return judgement;
  }
  judgement.missing_matters = !sorted.missing.empty() && !by_chip;

  if (leaves_ptx_alone) {
    std::erase_if(sorted.jit, [&](const Container* container) {
      return choose_image(*container, target)->version >= first_lazy_isa;
    });
  }
  // Stubs decide nothing, but where the driver compiles anyway it compiles their tables of data too.
  if (!sorted.jit.empty()) {
    Sorted stubs;
    for (const Container& container : code.containers) {
      if (!container.has_code && container.placement != Placement::embedded) stubs.add(container, target);
    }
    sorted.jit.insert(sorted.jit.end(), stubs.jit.begin(), stubs.jit.end());
  }
  note_jit(judgement, sorted.jit, code, target);
  return judgement;
}

Judgement judge_with_driver(const GpuCode& code, const Target& target) {
  Sorted registered;
  Sorted embedded;
  // A library launches a kernel that only returns to learn whether it knows the GPU. Its real kernels say more of that.
  const bool does_work =
      std::ranges::any_of(code.containers, [](const Container& each) { return each.has_code && !each.only_returns; });
  for (const Container& container : code.containers) {
    if (!container.has_code || (does_work && container.only_returns)) continue;
    (container.placement == Placement::embedded ? embedded : registered).add(container, target);
  }
  if (registered.all.empty() && embedded.all.empty()) return {};
  Judgement judgement = registered.all.empty() ? judge_embedded(embedded, code, target)
                                               : judge_registered(registered, embedded, code, target);
  check_driver(judgement, code, target);
  return judgement;
}

std::string least_driver(const GpuCode& code, const Target& given, const Judgement& with_given) {
  const bool is_stopped = with_given.verdict == Verdict::fails;
  const Target target = is_stopped ? Target{given.capability, newest_driver_for(given.capability)} : given;
  const bool could_differ = target.driver.branch != given.driver.branch;
  const Judgement judgement = could_differ ? judge_with_driver(code, target) : with_given;
  if (judgement.verdict == Verdict::fails || judgement.verdict == Verdict::none) return "";
  Version isa;
  for (const std::size_t index : judgement.jit_containers) {
    isa = std::max(isa, choose_image(code.containers[index], target)->version);
  }
  const bool needs_unified =
      target.capability == orin && judge_with_driver(code, {orin, driver_of_cuda({13, 1})}).verdict > judgement.verdict;
  return std::ranges::max(
      {least_driver_for_toolkit(code.toolkit), needs_unified ? driver_of_toolkit(orin_unified) : std::string(),
       driver_of_toolkit(first_toolkit_for(target.capability)),
       isa ? driver_of_toolkit(toolkit_of_isa(isa)) : std::string()},
      {}, leading_version);
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  if (verdict == Verdict::none) return "none";
  if (verdict == Verdict::native) return "native";
  return verdict == Verdict::jit ? "jit" : "fails";
}

const Image* choose_image(const Container& container, const Target& target) {
  const auto rank = [](const Image& image) { return std::pair(!is_ptx(image), image.arch); };
  const Image* best = nullptr;
  for (const Image& image : container.images) {
    if (!fits(image.kind, image.arch, target.capability) && !fits_unified_orin(image, target)) continue;
    if (is_ptx(image) && !target.driver.compiles(image.version)) continue;
    if (best == nullptr || rank(image) > rank(*best)) best = &image;
  }
  return best;
}

Judgement judge(const GpuCode& code, const Target& target) {
  Judgement judgement = judge_with_driver(code, target);
  judgement.least_driver = least_driver(code, target, judgement);
  return judgement;
}

std::string_view cuda_error_text(int error) {
  if (error == cuda_error::driver_too_old) return "CUDA driver version is insufficient for CUDA runtime version";
  if (error == cuda_error::no_device) return "no CUDA-capable device is detected";
  if (error == cuda_error::invalid_ptx) return "a PTX JIT compilation failed";
  if (error == cuda_error::symbol_not_found) return "named symbol not found";
  if (error == cuda_error::ptx_too_new) return "the provided PTX was compiled with an unsupported toolchain";
  return "no kernel image is available for execution on the device";
}

bool is_optional_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  static constexpr auto stems = std::to_array<std::string_view>({
      "libcusparseLt",  // 2:4 sparsity, from Ampere on
      "libcufile",      // GPUDirect Storage
      "libcupti",       // profiling
      "libcupti_static",
      "libcheckpoint",    // a part of CUPTI
      "libnvshmem_host",  // memory shared between GPUs
      "libnvshmem_device",
      "libtorch_nvshmem",
      "libtorch_cuda_linalg",  // MAGMA, torch.linalg's second choice after cuSOLVER
  });
  return std::ranges::count(stems, name.substr(0, name.find_first_of(".-"))) > 0;  // auditwheel adds "-HASH"
}

}  // namespace glowplug
