#include "binary/gpu_names.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace glowplug {
namespace {

std::string refusal_of(std::string_view name) {
  try {
    return "taken for " + std::to_string(parse_gpu(name));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(GpuNames, AreReadAsPeopleTypeThem) {
  const std::map<int, Strings> names{
      {35, {"Tesla K40m", "GeForce GTX TITAN", "GTX 780 Ti"}},
      {50, {"GeForce GTX 960M", "Tesla M10", "Quadro K620M", "Quadro M2000M"}},
      {52, {"GeForce GTX TITAN X", "gtx960", "Quadro M4000", "Quadro M2000"}},
      {53, {"Jetson Nano"}},
      {60, {"P100", "Tesla P100-PCIE-16GB", "Quadro GP100"}},
      {61, {"GeForce GTX 1080 Ti", "1080ti", "TITAN Xp", "GTX Titan Xp", "TITAN X (Pascal)", "p40", "Quadro P400"}},
      {70, {"Tesla V100-SXM2-32GB", "V100S", "volta", "GTX Titan V", "V100 32", "teslav100", "GRID V100DX-16Q"}},
      {75,
       {"T4", "nvidia-tesla-t4", "RTX 2080 Ti", "Quadro RTX 6000", "GTX 1660 SUPER", "NVIDIA T1000 8GB", "g4dn",
        "Standard_NC4as_T4_v3", "GeForce RTX 2070 with Max-Q Design", "RTX 6000 sm_75"}},
      {80,
       {"NVIDIA A100-SXM4-80GB", "a100_80gb", "NVIDIA A100 80GB PCIe MIG 1g.10gb", "GRID A100D-40C", "p4d.24xlarge",
        "ml.p4de.24xlarge", "a2-highgpu-1g", "Standard_NC24ads_A100_v4", "gpu:a100:4", "A100 80", "A 100",
        "GPU 0: NVIDIA A100-PCIE-40GB (UUID: GPU-5d5ba0d6)"}},
      {86,
       {"sm_86", "86", "8.6", " SM86 ", "sm-86", "compute_86", "8.6+PTX", "A40", "A10G", "RTX A4000", "3090",
        "rtxa6000", "Quadro RTX A6000", "NVIDIA(R) GeForce RTX™ 3090"}},
      {87, {"Jetson Orin Nano", "Orin Nano", "Jetson AGX Orin Developer Kit"}},
      {89,
       {"L4", "L40S", "RTX 6000 Ada Generation", "NVIDIA GeForce RTX 4070 Laptop GPU", "Ada", "Ada Lovelace",
        "RTX 4000 SFF Ada", "RTX 3050 A Laptop GPU", "RTX 2000E Ada"}},
      {90,
       {"sm_90a", "9.0a", "NVIDIA H100 80GB HBM3", "H200 NVL", "GH200 480GB", "hopper", "8xH100", "8 × H100", "H100 x8",
        "DGX H100", "H100 (sm_90)"}},
      {100, {"100", "10.0", "B200", "p6-b200.48xlarge", "GB200 NVL72"}},
      {107, {"Rubin"}},
      {110, {"Jetson T5000"}},
      {120,
       {"12.0", "RTX 5090", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX 6000D", "RTX 6000 Pro",
        "RTX 6000 Blackwell", "RTX 5090 D v2"}},
      {130, {"sm_130"}}};
  for (const auto& [capability, spellings] : names) {
    for (const std::string& name : spellings) {
      EXPECT_EQ(refusal_of(name), "taken for " + std::to_string(capability)) << name;
      EXPECT_EQ(gpus_in(name).size(), 1U) << name;
    }
  }
}

TEST(GpuNames, ThatAreUnknownOrAmbiguousGetTheNearest) {
  const std::map<std::string, std::string> nearest{
      {"RTX A6000 Ada", "sm_89 (RTX 6000 Ada)"},
      {"A6000 Ada", "sm_86 (RTX A6000)"},
      {"RTX 6000", "sm_75 (Quadro RTX 6000) or sm_89 (RTX 6000 Ada) or sm_120"},
      {"Titan X", "sm_52 (GTX TITAN X) or sm_61"},
      {"RTX Titan", "TITAN"},
      {"H1000", "sm_90 (H100)"},
      {"RTX 4095", "sm_89 (RTX 4090)"},
      {"Jetson T2000", "not a GPU"},
      {"A40/V100", "sm_70 (Tesla V100)"},
      {"H100 80", "sm_80 or sm_90"},
      {"Ampere", "sm_80 (A100) or sm_86"}};
  for (const auto& [name, part] : nearest) {
    EXPECT_PRED2(contains, refusal_of(name), part);
    EXPECT_EQ(gpus_in(name).size(), 1U) << name;
  }
  for (const char* name :
       {"", "8", "8.60", "sm_85", "86x", "A1", "Radeon RX 580", "Apple M4", "Intel Arc A40", "t4g.large"}) {
    EXPECT_THROW(parse_gpu(name), Error) << name;
  }
}

// The PCI ID Repository names each device's chip: "\t2204  GA102 [GeForce RTX 3090]".
TEST(GpuNames, OfThePciIdRepositoryAreNeverTakenForAnotherChip) {
  const auto text = try_read_file(Environment::current().get("GLOWPLUG_PCI_IDS").value_or("/usr/share/misc/pci.ids"));
  if (!text) GTEST_SKIP() << "needs the package pci.ids";
  // The first that a chip's name starts with.
  const std::vector<std::pair<std::string, int>> chips{
      {"GK210", 37}, {"GK10", 30},   {"GK", 35},    {"GM10", 50},  {"GM20", 52},   {"GP100", 60},
      {"GP10", 61},  {"GV100", 70},  {"TU1", 75},   {"GA100", 80}, {"GA10", 86},   {"AD10", 89},
      {"GH100", 90}, {"GB10B", 110}, {"GB10", 100}, {"GB11", 103}, {"GB20B", 121}, {"GB20", 120}};
  const std::size_t first = text->find("\n10de ");
  std::multimap<std::string, int> listed;
  for (const std::string& line : split(text->substr(first, text->find("\n10df ") - first), '\n')) {
    if (line.size() < 8 || line[0] != '\t' || line[1] == '\t' || !contains(line, " [") || !line.ends_with(']'))
      continue;
    const auto chip =
        std::ranges::find_if(chips, [&](const auto& each) { return line.substr(7).starts_with(each.first); });
    const std::size_t start = line.find('[') + 1;
    if (chip != chips.end()) listed.emplace(line.substr(start, line.size() - 1 - start), chip->second);
  }
  int known = 0;
  int current = 0;
  for (const auto& [name, capability] : listed) {
    const bool is_known = names_a_gpu(name);
    // A few names were also put on cheap boards with an older chip.
    const auto [same_name, end] = listed.equal_range(name);
    EXPECT_TRUE(!is_known || std::any_of(same_name, end, [](const auto& each) {
      return each.second == parse_gpu(each.first);
    })) << name;
    current += capability >= 50 ? 1 : 0;
    known += capability >= 50 && is_known ? 1 : 0;
  }
  // The rest are samples, and lines that name two devices.
  EXPECT_GT(known, current * 3 / 4) << known << " of " << current;
  RecordProperty("known", std::to_string(known) + " of " + std::to_string(current));
}

}  // namespace
}  // namespace glowplug
