#include "warm/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "binary/elf.hpp"
#include "binary/registered_code.hpp"
#include "binary/verdict.hpp"
#include "host/ptx_receipts.hpp"

namespace glowplug::warm {
namespace {

std::vector<GpuCode> read_all(const Strings& files, const Strings& named, std::vector<Problem>& problems) {
  constexpr int readers = 16;  // they mostly wait for the disk
  std::vector<GpuCode> code(files.size());
  Strings faults(files.size());
  parallel_for(files.size(), readers, [&](std::size_t index) {
    try {
      code[index] = registered_code(files[index]);
    } catch (const Error& error) {
      faults[index] = error.what();
    }
  });
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (faults[index].empty()) continue;
    if (std::ranges::count(named, files[index]) > 0) throw Error(printable(files[index]) + ": " + faults[index]);
    problems.push_back({files[index], faults[index]});
  }
  return code;
}

}  // namespace

GpuCode registered_code(const std::string& path) {
  FileSource source(path);
  const bool has_none = is_elf(source.read_up_to(0, recognition_bytes).text()) && !registers_gpu_code(source);
  return has_none ? GpuCode() : read_gpu_code(source);
}

std::vector<Job> jobs_for(const Device& device, int cuda_version, const Strings& files, std::span<const GpuCode> code,
                          std::vector<Problem>& problems) {
  const Target target{device.capability, driver_of_cuda(version_of(cuda_version))};
  std::vector<Job> jobs;
  for (std::size_t index = 0; index < files.size(); ++index) {
    const Judgement judgement = judge(code[index], target);
    if (judgement.verdict == Verdict::fails && !is_optional_library(files[index])) {
      problems.push_back({files[index], fmt::format("it cannot run on sm_{}: {}", target.capability, judgement.cause)});
    }
    if (judgement.jit_containers.empty()) continue;
    for (std::size_t number = 0; number < code[index].containers.size(); ++number) {
      const Container& container = code[index].containers[number];
      const Image* image = choose_image(container, target);
      // A stub counts for nothing in a verdict, but the driver compiles it with the rest.
      const bool is_stub = !container.has_code && container.placement == Placement::registered;
      if (image == nullptr || image->kind != ImageKind::ptx) continue;
      if (is_stub || std::ranges::count(judgement.jit_containers, number) > 0) {
        jobs.push_back({.path = files[index], .extent = container.extent, .ptx_bytes = image->size});
      }
    }
  }
  std::ranges::stable_sort(jobs, std::greater(), &Job::ptx_bytes);
  return jobs;
}

void compile_for(const Device& device, std::vector<Job>& jobs, const KernelCache& cache, const Options& options,
                 KernelResult& result) {
  // Receipts spare each later rank of a job a context on every core.
  const PtxReceipts receipts(cache.folder, device.capability, options.environment);
  std::set<std::string> paths;
  for (const Job& job : jobs) paths.insert(job.path);
  std::erase_if(paths, [&](const std::string& path) { return receipts.has(path); });
  result.loaded += std::erase_if(jobs, [&](const Job& job) { return !paths.contains(job.path); });
  if (jobs.empty()) return;
  Environment environment = options.environment;
  environment.set("CUDA_CACHE_PATH", cache.folder.native());
  environment.set("CUDA_CACHE_MAXSIZE", std::to_string(JitCache::largest_limit));
  environment.unset("CUDA_CACHE_DISABLE");
  const int processes = run_compilers(jobs, device, options.jobs, environment,
                                      options.begin_stage(fmt::format("Compiling PTX for sm_{}", device.capability)));
  result.processes = std::max(result.processes, processes);

  std::map<std::pair<std::string, std::string>, int> failures;
  for (const Job& job : jobs) {
    if (job.failure.empty()) ++result.loaded;
    if (!job.failure.empty()) ++failures[{job.path, job.failure}];
    result.longest_image_s = std::max(result.longest_image_s, job.seconds);
    result.all_images_s += job.seconds;
  }
  for (const auto& [failure, count] : failures) {
    result.problems.push_back(
        {failure.first, fmt::format("{} of its images did not compile: {}", count, failure.second)});
    paths.erase(failure.first);
  }
  receipts.write({paths.begin(), paths.end()});
}

KernelResult compile_kernels(const Strings& files, const Options& options) {
  const Instant began = now();
  KernelResult result;
  const std::vector<GpuCode> code = read_all(files, options.paths, result.problems);
  if (std::ranges::all_of(code, [](const GpuCode& each) { return each.containers.empty(); })) {
    result.why_skipped = "these files hold no GPU code";
    return result;
  }
  // While one process has the driver open, the others start it in a tenth of the time.
  DriverHolder holder(options.environment, longest_driver_start);
  holder.close_in_background();
  const VisibleGpus gpus = visible_gpus(holder.start());
  result.why_skipped = gpus.why_none;
  if (const std::string caveat = driver_of_cuda(version_of(gpus.cuda_version)).caveat(); !caveat.empty())
    options.notify(caveat);
  const KernelCache cache = choose_kernel_cache(options.environment);
  std::set<std::string> paths;
  for (const Device& device : gpus.devices) {
    std::vector<Job> jobs = jobs_for(device, gpus.cuda_version, files, code, result.problems);
    if (jobs.empty()) continue;
    for (const Job& job : jobs) paths.insert(job.path);
    result.images += jobs.size();
    prepare_kernel_cache(cache, options.environment);
    compile_for(device, jobs, cache, options, result);
  }
  if (result.images == 0) return result;
  result.files = paths.size();
  result.was_done_before = result.processes == 0;
  result.cache = cache.folder;
  result.why_moved = cache.why_moved;
  note_size(cache, options.environment);
  result.variables = variables_for(cache, options.environment);
  result.seconds = (now() - began).count();
  return result;
}

}  // namespace glowplug::warm
