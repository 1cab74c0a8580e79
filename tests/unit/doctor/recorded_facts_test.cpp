// Causes that need hardware or privileges that tests lack, found from the files as the kernel writes them.
#include <gtest/gtest.h>

#include <algorithm>

#include "doctor/anonymise.hpp"
#include "doctor/compare.hpp"
#include "doctor/gather/parts.hpp"

namespace glowplug::doctor {
namespace {

class RecordedMachine : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "recorded-XXXXXX";
    root_ = ::mkdtemp(name.data());
    add_device("0000:3b:00.0", "0x030200");
    write("proc/driver/nvidia/version",
          "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06  Release Build\n");
    write("proc/modules", "nvidia_uvm 4980736 0 - Live 0x0 (OE)\nnvidia 56717312 1 nvidia_uvm, Live 0x0 (OE)\n");
    write("dev/nvidia-uvm", "");
    write("proc/self/limits", "Max open files            1048576              1073741816           files\n");
  }
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& path, std::string_view content) {
    fs::create_directories((root_ / path).parent_path());
    write_file(root_ / path, content);
  }
  void add_device(const std::string& address, const std::string& kind) {
    write("sys/bus/pci/devices/" + address + "/vendor", "0x10de\n");
    write("sys/bus/pci/devices/" + address + "/class", kind + "\n");
  }
  void fail_start(int error) { driver_.start = {.outcome = CudaStart::Outcome::failed, .error = error}; }

  Findings findings() {
    Facts facts{.driver = driver_, .kernel = read_kernel(root_, {}), .limits = read_limits(root_)};
    facts.limits.cores = 128;
    facts.limits.in_container = false;
    facts.jit_cache.place.is_writable = true;
    return diagnose(facts).findings;
  }
  void expect_only(const std::string& id, Severity severity, const std::string& words) {
    const Findings found = findings();
    ASSERT_EQ(found.size(), 1U);
    EXPECT_EQ(found[0].id, id);
    EXPECT_EQ(found[0].severity, severity);
    EXPECT_PRED2(contains, found[0].evidence + found[0].fix, words);
  }

  fs::path root_;
  DriverFacts driver_{.survey = {.gpus = {{.name = "A40", .capability = 86, .persistent = true}}},
                      .start = {.outcome = CudaStart::Outcome::started, .seconds = 0.2, .visible_gpus = 1}};
};

TEST_F(RecordedMachine, HealthyHasNoFinding) {
  add_device("0000:3b:00.1", "0x040300");  // its audio function
  write("sys/bus/pci/devices/0000:3b:00.0/iommu_group/type", "identity\n");
  write("var/log/dmesg", "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, MMU Fault\n");
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/cpu.max", "max 100000\n");
  EXPECT_TRUE(findings().empty());
}

TEST_F(RecordedMachine, HugeOpenFileLimit) {
  write("proc/self/limits", "Max open files            1073741816           1073741816           files\n");
  expect_only("open-file-limit", Severity::warning, "1073741816");
}

TEST_F(RecordedMachine, QuotaOfAParentGroup) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/cpu.max", "450000 100000\n");
  write("sys/fs/cgroup/pod/container/cpu.max", "800000 100000\n");
  expect_only("thread-oversubscription", Severity::warning, "OMP_NUM_THREADS=4 ");
}

TEST_F(RecordedMachine, TranslatingIommu) {
  write("sys/bus/pci/devices/0000:3b:00.0/iommu_group/type", "DMA-FQ\n");
  expect_only("iommu", Severity::note, "iommu=pt");
}

TEST_F(RecordedMachine, EncryptedMemory) {
  write("dev/sev-guest", "");
  expect_only("iommu", Severity::note, "encrypted");
}

TEST_F(RecordedMachine, GpuOffTheBus) {
  write("sys/bus/pci/devices/0000:3b:00.0/config", std::string(64, '\xff'));
  write("var/log/dmesg", "[81.2] NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.\n");
  expect_only("gpu-unhealthy", Severity::warning, "0000:3b:00.0 has fallen off the bus.\nThe kernel's log has Xid 79");
}

TEST_F(RecordedMachine, UvmBrokenThenWithoutDeviceThenUnloaded) {
  fail_start(999);
  expect_only("uvm-missing", Severity::error, "rmmod nvidia_uvm");
  fs::remove(root_ / "dev/nvidia-uvm");
  expect_only("uvm-missing", Severity::error, "/dev/nvidia-uvm is missing");
  write("proc/modules", "nvidia 56717312 0 - Live 0x0 (OE)\n");
  expect_only("uvm-missing", Severity::error, "is not loaded");
}

TEST_F(RecordedMachine, WslHasNoModulesToLoad) {
  for (const char* absent : {"proc/driver", "proc/modules", "dev/nvidia-uvm", "sys/bus"})
    fs::remove_all(root_ / absent);
  write("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
  EXPECT_TRUE(findings().empty());
  driver_ = {};
  expect_only("no-driver", Severity::note, "wsl --shutdown");
  for (const int error : {100, 304, 999}) {
    fail_start(error);
    expect_only("no-driver", Severity::error, "wsl --shutdown");
  }
  fail_start(803);
  expect_only("wrong-library", Severity::error, "wsl --shutdown");
}

TEST_F(RecordedMachine, NvswitchWithAndWithoutItsManager) {
  add_device("0000:c4:00.0", "0x068000");
  fail_start(802);
  expect_only("fabric-manager", Severity::error, "no fabric manager");
  write("proc/1907/comm", "nv-fabricmanage\n");
  expect_only("fabric-manager", Severity::error, "manager runs");
}

TEST_F(RecordedMachine, DriverUpgradedWithoutARestart) {
  write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19\n");
  fail_start(803);
  expect_only("wrong-library", Severity::error, "which is 535.104.05");
}

TEST_F(RecordedMachine, GpuWithoutADriver) {
  fs::remove(root_ / "proc/driver/nvidia/version");
  fs::create_symlink("../drivers/nouveau", root_ / "sys/bus/pci/devices/0000:3b:00.0/driver");
  driver_ = {};
  expect_only("no-driver", Severity::error, "nouveau");
}

TEST(Diagnose, MeasuredSecondsOutrankFrequency) {
  Facts facts{.environment = Environment({"CUDA_MODULE_LOADING=EAGER"}), .limits = {.open_files = 1U << 30U}};
  EXPECT_EQ(diagnose(facts).findings.front().id, "open-file-limit");
  facts.run = {.findings = {{"eager-loading", Severity::warning, "It took long.", "", 8.0}}};
  const Finding first = diagnose(facts).findings.front();
  EXPECT_EQ(first.seconds, 8.0);
  EXPECT_EQ(first.fix, "export CUDA_MODULE_LOADING=LAZY\n");
}

TEST(Anonymised, ReplacesWholePartsOfPathsOnly) {
  const Diagnosis diagnosis{.findings = {{.evidence = "ann: /home/ann/x /home/anna /data/ann/y /tmp/cache_ann.",
                                          .fix = "# It's /home/ann\nrm '/home/ann/a b' /n7/x\nwarm -- run --key 1\n"}}};
  const Identity identity{.home = "/home/ann", .user = "ann", .host = "n7", .command = "run --key 1"};
  const Finding finding = anonymised(diagnosis, identity).findings.front();
  EXPECT_EQ(finding.evidence, "ann: ~/x /home/anna /data/USER/y /tmp/cache_USER.");
  EXPECT_EQ(finding.fix, "# It's ~\nrm ''\"$HOME\"'/a b' /\"$(uname -n | cut -d. -f1)\"/x\nwarm -- COMMAND\n");
}

TEST(Compare, IgnoresNoiseInTimingsButNotInVersions) {
  const auto differs = [](const char* here, const char* there) {
    return !compare({.details = {{"x", here}}}, {.details = {{"x", there}}}).empty();
  };
  EXPECT_FALSE(differs("0.11 s", "0.25 s"));
  EXPECT_FALSE(differs("20.0 s", "23.0 s"));
  EXPECT_TRUE(differs("64.00 s", "0.25 s"));
  EXPECT_TRUE(differs("12.4", "12.6"));
}

}  // namespace
}  // namespace glowplug::doctor
