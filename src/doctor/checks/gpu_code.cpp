#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

using Fit = CodeFile::Fit;
using Role = CodeFile::Role;
using Files = std::vector<const CodeFile*>;

std::optional<Skip> without_target(const Facts& facts) {
  if (facts.target.gpus.empty()) return Skip{"no GPU was found; name one with --gpu"};
  if (!facts.libraries.code.empty()) return std::nullopt;
  return Skip{facts.libraries.incomplete.empty() ? "no GPU code was found" : facts.libraries.incomplete};
}

// A pass needs every file to have been read.
Answer passed(const Facts& facts) {
  return Skip{facts.libraries.incomplete};
}

// The weightiest first.
Files files_where(const Facts& facts, Fit fit) {
  Files files;
  for (const CodeFile& code : facts.libraries.code) {
    if (std::ranges::count(code.fits, fit) > 0) files.push_back(&code);
  }
  std::ranges::stable_sort(files, {}, [](const CodeFile* code) { return std::pair(code->role, ~code->ptx_bytes); });
  return files;
}

std::string describe(const Facts& facts, const Files& files, Fit fit) {
  Strings lines;
  for (const CodeFile* code : files) {
    lines.push_back(fmt::format("{} lacks machine code for {}. It has {}.", code->path.native(),
                                join(gpus_where(facts, *code, fit), " or "), code->built_for));
  }
  return first_few(lines);
}

std::string rebuild(const Facts& facts, const CodeFile& code) {
  if (code.distribution == "torch") {
    return advice("For good, use a build of torch that is made for this GPU.") + install_suitable_torch(facts);
  }
  Strings flags;
  for (const auto& gpu : facts.target.gpus) {
    flags.push_back(fmt::format("-gencode arch=compute_{0},code=sm_{0}", gpu.capability));
  }
  const std::string name = code.distribution.empty() ? code.path.filename().native() : code.distribution;
  return advice(
             fmt::format("For good, install a build of {} that is made for this GPU, or build it again after:", name)) +
         fmt::format("export TORCH_CUDA_ARCH_LIST={} NVCC_APPEND_FLAGS={}\n", torch_arch_list(facts.target),
                     shell_quote(join(flags, " ")));
}

std::string warm(const Facts& facts, const Files& files) {
  Strings paths;
  for (const CodeFile* code : files) paths.push_back(code->path);
  if (facts.driver) return compile_ptx_once(jit_cache_faults(facts), shell_join(paths));
  return advice("On each machine with that GPU, compile it once: glowplug warm " + shell_join(paths));
}

Answer ptx_jit(const Facts& facts) {
  if (const auto skip = without_target(facts)) return *skip;
  Files files = files_where(facts, Fit::jit);
  if (files.empty()) return passed(facts);
  const bool has_compiled = facts.run && facts.run->jit_seconds >= 0.1;
  if (!has_compiled && std::ranges::all_of(files, &CodeFile::is_warmed)) {
    return Finding{.severity = Severity::note,
                   .evidence = describe(facts, files, Fit::jit) +
                               "\n`glowplug warm` has compiled the PTX, and the driver's cache still holds it.",
                   .fix = rebuild(facts, *files.front()),
                   .seconds = facts.run ? std::optional(facts.run->jit_seconds) : std::nullopt};
  }
  if (!has_compiled) std::erase_if(files, [](const CodeFile* code) { return code->is_warmed; });
  Finding finding{
      .evidence = describe(facts, files, Fit::jit) + "\nThe driver must compile PTX, which can take minutes.",
      .fix = warm(facts, files) + rebuild(facts, *files.front())};
  if (facts.run && facts.run->started_cuda) {
    finding.seconds = facts.run->jit_seconds;
    if (facts.run->jit_seconds < 0.1 && !facts.run->was_cut_short) {
      finding.severity = Severity::note;
      finding.evidence += " In this run the result was cached or not needed.";
    }
  }
  return finding;
}

Answer no_kernel_image(const Facts& facts) {
  if (const auto skip = without_target(facts)) return *skip;
  const Files files = files_where(facts, Fit::no_image);
  if (files.empty()) return passed(facts);
  // Healthy packages carry extensions that serve only some GPUs and are never called on others.
  const bool is_fatal = files.front()->role == Role::essential;
  return Finding{.severity = is_fatal ? Severity::error : Severity::note,
                 .evidence = describe(facts, files, Fit::no_image) +
                             (is_fatal ? "\nThere is no usable PTX either, so kernels fail to load, as with error 209."
                                       : "\nThis matters only if the program calls that code: error 209 follows."),
                 .fix = rebuild(facts, *files.front())};
}

Answer driver_too_old(const Facts& facts) {
  const Machine& target = facts.target;
  const int built_with = facts.libraries.cuda_version;
  if (target.cuda_version == 0) return Skip{"no driver was found; name one with --driver"};
  const std::string driver =
      fmt::format("Driver {} supports CUDA up to {}", target.driver, cuda_text(target.cuda_version));
  const std::string upgrade = advice("Or ask an administrator for another driver.");
  if (!target.runs_toolkit) {
    return Finding{.severity = Severity::error,
                   .evidence = fmt::format("{}, and this install is built with CUDA {}. It fails with error 35.",
                                           driver, cuda_text(built_with)),
                   .fix = (facts.torch ? install_suitable_torch(facts)
                                       : advice("Use a build made with CUDA " + cuda_text(target.cuda_version) + ".")) +
                          upgrade};
  }
  if (const Files files = files_where(facts, Fit::wrong_driver); !files.empty()) {
    Strings evidence;
    for (const CodeFile* code : files)
      evidence.push_back(fmt::format("{} fails: {}.", code->path.native(), code->driver_fault));
    return Finding{.severity = files.front()->role == Role::essential ? Severity::error : Severity::note,
                   .evidence = first_few(evidence),
                   .fix = rebuild(facts, *files.front()) + upgrade};
  }
  if (const auto skip = without_target(facts); skip && built_with == 0) return *skip;
  return target.driver_caveat.empty() ? passed(facts) : Skip{target.driver_caveat};
}

}  // namespace

Checks gpu_code_checks() {
  return {{"ptx-jit", 18, ptx_jit}, {"no-kernel-image", 8, no_kernel_image}, {"driver-too-old", 8, driver_too_old}};
}

}  // namespace glowplug::doctor
