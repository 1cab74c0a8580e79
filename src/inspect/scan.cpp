#include "inspect/scan.hpp"

#include <algorithm>
#include <iterator>

#include "base/parallel.hpp"
#include "inspect/examiner.hpp"

namespace glowplug::inspect {
namespace {

// Each holds buffers, and a wheel's largest member bounds the time long before this many are busy.
constexpr int most_threads = 32;

// A piece of an archive that one thread unpacks: a member of a zip file, or the whole of a tar file.
struct Job {
  std::shared_ptr<const Item> archive;
  std::optional<ZipMember> member;
  std::uint64_t packed_size = 0;
};

// Reports how far into its share of a file a job has read.
class MeteredSource final : public Source {
 public:
  using Advance = std::function<void(std::uint64_t bytes)>;
  MeteredSource(Source& file, Extent share, Advance advance)
      : file_(file), left_(share), advance_(std::move(advance)) {}
  [[nodiscard]] std::uint64_t size() const override { return file_.size(); }
  void finish() { advance_(std::exchange(left_.size, 0)); }

 private:
  std::string_view fetch(Extent extent) override {
    if (left_.holds(extent.offset)) {
      const std::uint64_t step = extent.offset - left_.offset;
      left_ = {extent.offset, left_.size - step};
      advance_(step);
    }
    return file_.read(extent, "a part").text();
  }

  Source& file_;
  Extent left_;
  Advance advance_;
};

// Examines a plain file now, and returns the jobs of an archive for later.
std::vector<Job> examine_or_plan(Examiner& examiner, const DiskFile& file, Item item) {
  FileSource source(file.path);
  const std::string_view start = source.read_up_to(0, recognition_bytes).text();
  if (file.is_installed || may_hold_gpu_code(start) || !is_archive(start)) {
    examiner.examine_file(source, item);
    return {};
  }
  item.unpacked = std::make_shared<Unpacked>();
  const auto archive = std::make_shared<const Item>(std::move(item));
  if (!is_zip(start)) return {{archive, std::nullopt, source.size()}};
  std::vector<Job> jobs;
  for (ZipMember& member : examiner.open_zip(source, *archive)) {
    const std::uint64_t size = member.packed.size;
    jobs.push_back({archive, std::move(member), size});
  }
  return jobs;
}

void run_jobs(Examiner& examiner, std::vector<Job>& jobs, const Progress& progress, int threads) {
  std::ranges::sort(jobs, std::greater(), &Job::packed_size);
  std::uint64_t total = 0;
  for (const Job& job : jobs) total += job.packed_size;
  std::atomic<std::uint64_t> done = 0;
  parallel_for(jobs.size(), threads, [&](std::size_t index) {
    const Job& job = jobs[index];
    examiner.attempt(*job.archive, [&] {
      FileSource file(job.archive->path);
      MeteredSource source(file, {job.member ? job.member->packed.offset : 0, job.packed_size},
                           [&](std::uint64_t bytes) { progress(done += bytes, total); });
      if (job.member) examiner.examine_zip_member(source, *job.archive, *job.member);
      if (!job.member) examiner.examine(source, *job.archive);
      source.finish();
    });
  });
}

void place_disk_files(Shipment& shipment) {
  for (ShippedFile& file : shipment.files) {
    if (!file.place.empty()) continue;
    const fs::path path = fs::absolute(file.path);
    const bool follows_link = file.linkage.is_program;  // as the kernel does, and the loader does not
    const fs::path real = follows_link ? real_path(path) : real_path(path.parent_path()) / path.filename();
    file.place = std::string(place::disk) + real.string();
  }
}

}  // namespace

Scan scan(const Inputs& inputs, const ScanOptions& options) {
  Walk found = walk(inputs);
  // Libraries are the large files. Starting with them keeps the cores busy to the end.
  std::ranges::stable_partition(found.files, [](const DiskFile& file) { return contains(file.path, ".so"); });
  const int threads = std::min(usable_cores(), most_threads);
  Examiner examiner(options);
  std::mutex mutex;
  std::vector<Job> jobs;
  parallel_for(found.files.size(), threads, [&](std::size_t index) {
    const DiskFile& file = found.files[index];
    const Item item{
        .path = file.path, .is_named = file.is_named, .is_outside = file.is_outside, .is_installed = file.is_installed};
    examiner.attempt(item, [&] {
      std::vector<Job> planned = examine_or_plan(examiner, file, item);
      const std::scoped_lock lock(mutex);
      std::ranges::move(planned, std::back_inserter(jobs));
    });
  });
  run_jobs(examiner, jobs, options.progress, threads);

  Scan result = examiner.take_scan();
  std::ranges::move(found.unreadable, std::back_inserter(result.unreadable));
  std::ranges::sort(result.files, {}, &FileResult::path);
  std::ranges::sort(result.unreadable, {}, &Unreadable::path);
  if (options.wants_shipment) {
    std::ranges::sort(result.shipment.files, {}, &ShippedFile::path);
    result.shipment.has_folders = !found.folders.empty();
    place_disk_files(result.shipment);
    add_installed_packages(result.shipment, found.installed_packages);
  }
  return result;
}

}  // namespace glowplug::inspect
