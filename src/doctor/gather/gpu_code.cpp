#include "doctor/gather/gpu_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/parallel.hpp"
#include "binary/registered_code.hpp"
#include "binary/verdict.hpp"
#include "doctor/gather/gather.hpp"
#include "host/installed_packages.hpp"
#include "host/ptx_receipts.hpp"

namespace glowplug::doctor {
namespace {

std::string built_for(const GpuCode& code) {
  std::set<Arch> cubins;
  std::set<Arch> ptx;
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) {
      if (image.kind != ImageKind::lto) (image.kind == ImageKind::cubin ? cubins : ptx).insert(image.arch);
    }
  }
  Strings names;
  for (const Arch& arch : cubins) names.push_back(arch.name());
  if (!ptx.empty()) names.push_back("PTX for " + ptx.rbegin()->name());
  return names.empty() ? "linking only" : join(names, ", ");
}

CodeFile::Fit fit_of(const Judgement& judgement) {
  if (judgement.verdict == Verdict::jit) return CodeFile::Fit::jit;
  if (judgement.verdict != Verdict::fails) return CodeFile::Fit::native;
  // Too old for the runtime, not made for the GPU, too old for the PTX.
  const bool is_the_drivers = judgement.error == 35 || judgement.error == 100 || judgement.error == 222;
  return is_the_drivers && !judgement.least_driver.empty() ? CodeFile::Fit::wrong_driver : CodeFile::Fit::no_image;
}

// A forward-compatibility package makes libcuda newer than the driver's version says, and libcuda does the compiling.
std::optional<Driver> local_driver(const Machine& target) {
  std::optional<Driver> by_library;
  if (target.cuda_version != 0) by_library = driver_of_cuda(version_of(target.cuda_version));
  try {
    Driver by_name = parse_driver(target.driver);
    if (!by_library || !by_name.ptx_isa || by_name.cuda >= by_library->cuda) return by_name;
  } catch (const Error&) {
    return by_library;
  }
  return by_library;
}

// Only the cache that a bare program would use counts.
void note_warmed_files(Facts& facts) {
  std::vector<std::optional<PtxReceipts>> receipts(facts.target.gpus.size());
  for (CodeFile& file : facts.libraries.code) {
    file.is_warmed = facts.driver && facts.jit_cache.is_usable();
    for (std::size_t index = 0; index < file.fits.size() && file.is_warmed; ++index) {
      if (file.fits[index] != CodeFile::Fit::jit) continue;
      if (!receipts[index])
        receipts[index].emplace(facts.jit_cache.place.folder, facts.target.gpus[index].capability, facts.environment);
      file.is_warmed = receipts[index]->has(file.path);
    }
  }
}

}  // namespace

Strings libraries_of_framework(const Facts& facts) {
  if (!facts.python || facts.packages.empty() || facts.torch || facts.run) return {};
  try {
    const auto found = InstalledPackages(*facts.python).select(facts.packages.front().name);
    Strings files = found ? found->files : Strings();
    std::erase_if(files, [](const std::string& file) { return !contains(file, ".so") || !fs::is_regular_file(file); });
    return files;
  } catch (const std::exception&) {
    return {};  // damaged records are no cause of a slow start
  }
}

std::vector<GpuCode> read_code(LibraryFacts& libraries, Instant deadline) {
  std::vector<GpuCode> code(libraries.code.size());
  std::mutex noting;
  constexpr int readers = 8;  // they mostly wait for the disk
  parallel_for(code.size(), readers, [&](std::size_t index) {
    const CodeFile& file = libraries.code[index];
    try {
      if (now() > deadline) throw Error("time ran out; raise --timeout");
      FileSource source(file.path);
      if (registers_gpu_code(source)) code[index] = read_gpu_code(source);
    } catch (const Error& error) {
      const std::scoped_lock lock(noting);
      libraries.incomplete = fmt::format("{} was not read: {}", file.path.native(), error.what());
    }
  });
  return code;
}

void judge_code(Facts& facts, const std::vector<GpuCode>& code, const std::optional<Driver>& named_driver) {
  const auto driver = named_driver ? named_driver : local_driver(facts.target);
  LibraryFacts& libraries = facts.libraries;
  Version toolkit = version_of(libraries.cuda_version);
  for (std::size_t index = 0; index < code.size(); ++index) {
    if (code[index].containers.empty()) continue;
    CodeFile& file = libraries.code[index];
    file.built_for = built_for(code[index]);
    if (!toolkit && file.role == CodeFile::Role::essential) toolkit = code[index].toolkit;
    for (const auto& gpu : facts.target.gpus) {
      const Judgement judgement =
          judge(code[index], {gpu.capability, driver.value_or(newest_driver_for(gpu.capability))});
      file.fits.push_back(fit_of(judgement));
      file.ptx_bytes += judgement.ptx_bytes;
      if (file.fits.back() != CodeFile::Fit::wrong_driver) continue;
      file.driver_fault = fmt::format("{} (error {})", judgement.cause, judgement.error);
    }
  }
  std::erase_if(libraries.code, [](const CodeFile& file) { return file.built_for.empty(); });
  note_warmed_files(facts);
  libraries.cuda_version = cuda_number(toolkit);
  if (driver) facts.target.driver_caveat = driver->caveat();
  facts.target.runs_toolkit = !driver || driver->runs(toolkit);
}

}  // namespace glowplug::doctor
