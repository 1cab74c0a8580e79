#include "doctor/gather/gpu_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/parallel.hpp"
#include "binary/registered_code.hpp"
#include "binary/verdict.hpp"
#include "doctor/gather/gather.hpp"
#include "doctor/wording.hpp"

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
  return is_the_drivers ? CodeFile::Fit::wrong_driver : CodeFile::Fit::no_image;
}

// A forward-compatibility package makes libcuda newer than the driver's version says, and libcuda does the compiling.
std::optional<Driver> local_driver(const Machine& target) {
  std::optional<Driver> newest;
  for (const std::string& text : {target.driver, cuda_text(target.cuda_version)}) {
    try {
      Driver driver = parse_driver(text);
      if (!newest || (newest->ptx_isa && driver.cuda > newest->cuda)) newest = std::move(driver);
    } catch (const Error&) {
      continue;
    }
  }
  return newest;
}

}  // namespace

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
  Version toolkit{libraries.cuda_version / 1000, libraries.cuda_version % 1000 / 10};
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
  libraries.cuda_version = cuda_number(toolkit);
  facts.target.runs_toolkit = !driver || driver->runs(toolkit);
}

}  // namespace glowplug::doctor
