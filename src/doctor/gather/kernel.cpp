#include <fcntl.h>
#include <sys/klog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "doctor/gather/parts.hpp"

namespace glowplug::doctor {
namespace {

// A device that has left the bus reads as all ones. One that is asleep is not woken to find out.
bool responds(const fs::path& device) {
  if (text_of(device / "power/runtime_status") == "suspended") return true;
  constexpr off_t revision_offset = 8;
  unsigned char revision = 0;
  const Fd config(::open((device / "config").c_str(), O_RDONLY | O_CLOEXEC));
  return !config || ::pread(config.get(), &revision, 1, revision_offset) != 1 || revision != 0xff;
}

void read_bus(const fs::path& folder, KernelFacts& kernel) {
  for (const auto& address : list_folder(folder)) {
    const fs::path device = folder / address;
    if (text_of(device / "vendor") != "0x10de") continue;
    const std::string kind = text_of(device / "class");
    if (kind.starts_with("0x0680")) ++kernel.nvswitches;
    if (!kind.starts_with("0x03")) continue;
    kernel.pci_gpus.push_back({.address = address,
                               .driver = fs::path(link_target(device / "driver")).filename(),
                               .responds = responds(device),
                               .iommu = text_of(device / "iommu_group/type")});
  }
}

// The proprietary and the open module word the line differently. In both, the version is the first dotted number.
std::string module_version(const std::string& text) {
  for (const auto& word : words(text)) {
    if (contains(word, ".") && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return "";
}

// "NVRM: Xid (PCI:0000:3b:00): 79, ..."
std::vector<int> xids_in(const std::string& log) {
  std::vector<int> codes;
  for (auto at = log.find("NVRM: Xid"); at != std::string::npos; at = log.find("NVRM: Xid", at + 1)) {
    const auto code = log.find("): ", at);
    if (code != std::string::npos) codes.push_back(static_cast<int>(std::strtol(&log[code + 3], nullptr, 10)));
  }
  return codes;
}

std::string kernel_log(const fs::path& root) {
  if (root != "/") return text_of(root / "var/log/dmesg");
  constexpr int read_all = 3;
  std::string log(1 << 20, '\0');
  log.resize(std::max(::klogctl(read_all, log.data(), static_cast<int>(log.size())), 0));
  return log;
}

void find_daemons(const fs::path& proc, KernelFacts& kernel) {
  for (const auto& name : list_folder(proc)) {
    if (!parse_integer(name)) continue;
    const std::string program = text_of(proc / name / "comm");  // cut to 15 letters
    kernel.runs_fabric_manager |= program == "nv-fabricmanage";
    kernel.runs_mps |= program == "nvidia-cuda-mps";
  }
}

}  // namespace

std::string text_of(const fs::path& path) {
  return std::string(trim(try_read_file(path).value_or("")));
}

KernelFacts read_kernel(const fs::path& root, const Environment& environment) {
  KernelFacts kernel{.release = text_of(root / "proc/sys/kernel/osrelease"),
                     .module_version = module_version(text_of(root / "proc/driver/nvidia/version")),
                     .can_open_uvm = ::access((root / "dev/nvidia-uvm").c_str(), R_OK | W_OK) == 0};
  kernel.has_uvm_module = contains("\n" + text_of(root / "proc/modules"), "\nnvidia_uvm ") ||
                          contains(text_of(root / "proc/devices"), " nvidia-uvm");
  read_bus(root / "sys/bus/pci/devices", kernel);
  if (!kernel.pci_gpus.empty()) {
    const std::string log = kernel_log(root);
    kernel.xids = xids_in(log);
    kernel.encrypts_memory = contains(log, "Memory Encryption Features active") || fs::exists(root / "dev/sev-guest") ||
                             fs::exists(root / "dev/tdx_guest");
  }
  const fs::path pipes = environment.get("CUDA_MPS_PIPE_DIRECTORY").value_or(root / "tmp/nvidia-mps");
  if (struct stat status{}; ::stat((pipes / "control").c_str(), &status) == 0) {
    kernel.mps_control = pipes / "control";
    kernel.mps_is_foreign = status.st_uid != ::geteuid() && status.st_uid != 0;
  }
  if (kernel.nvswitches > 0 || !kernel.mps_control.empty()) find_daemons(root / "proc", kernel);
  return kernel;
}

}  // namespace glowplug::doctor
