#include "host/ptx_receipts.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "host/gpus.hpp"
#include "host/kernel_cache.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

// The kernel module's version is quicker to read than NVML is to start.
std::string driver_identity() {
  const auto version = try_read_file("/proc/driver/nvidia/version");
  return version && !version->empty() ? *version : survey_gpus().driver_version;
}

}  // namespace

PtxReceipts::PtxReceipts(fs::path cache, int capability, const Environment& environment)
    : cache_(std::move(cache)),
      state_(cache_folder(environment)),
      setup_(digest_of_parts(
          {real_path(cache_), std::to_string(capability), driver_identity(), environment.text("LD_LIBRARY_PATH")})),
      entries_(kernel_file_names(cache_)) {}

std::string PtxReceipts::name_for(const fs::path& file) const {
  std::error_code ignored;
  return digest_of_parts({setup_, real_path(file), std::to_string(fs::file_size(file, ignored)),
                          std::to_string(fs::last_write_time(file, ignored).time_since_epoch().count())});
}

bool PtxReceipts::has(const fs::path& file) const {
  const Strings listed = words(try_read_file(state_ / warmed_subfolder / name_for(file)).value_or(""));
  return !listed.empty() && std::ranges::includes(entries_, listed);
}

void PtxReceipts::write(const Strings& files) const {
  const fs::path folder = private_subfolder(state_, warmed_subfolder);
  const std::string entries = join(kernel_file_names(cache_), "\n");
  for (const std::string& file : files) write_file_atomically(folder / name_for(file), entries);
}

}  // namespace glowplug
