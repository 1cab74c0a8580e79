#include "binary/cuda_releases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"

namespace glowplug {
namespace {

struct Release {
  Version cuda;
  Version ptx_isa;
  std::string_view driver;
  [[nodiscard]] int branch() const { return leading_version(driver).major_part; }
};

// From NVIDIA's toolkit release notes and the PTX manual's release history.
constexpr auto releases = std::to_array<Release>({
    {{7, 0}, {4, 2}, "346.46"},     {{7, 5}, {4, 3}, "352.31"},     {{8, 0}, {5, 0}, "367.48"},
    {{9, 0}, {6, 0}, "384.81"},     {{9, 1}, {6, 1}, "390.46"},     {{9, 2}, {6, 2}, "396.26"},
    {{10, 0}, {6, 3}, "410.48"},    {{10, 1}, {6, 4}, "418.39"},    {{10, 2}, {6, 5}, "440.33"},
    {{11, 0}, {7, 0}, "450.51.05"}, {{11, 1}, {7, 1}, "455.23"},    {{11, 2}, {7, 2}, "460.27.03"},
    {{11, 3}, {7, 3}, "465.19.01"}, {{11, 4}, {7, 4}, "470.42.01"}, {{11, 5}, {7, 5}, "495.29.05"},
    {{11, 6}, {7, 6}, "510.39.01"}, {{11, 7}, {7, 7}, "515.43.04"}, {{11, 8}, {7, 8}, "520.61.05"},
    {{12, 0}, {8, 0}, "525.60.13"}, {{12, 1}, {8, 1}, "530.30.02"}, {{12, 2}, {8, 2}, "535.54.03"},
    {{12, 3}, {8, 3}, "545.23.06"}, {{12, 4}, {8, 4}, "550.54.14"}, {{12, 5}, {8, 5}, "555.42.02"},
    {{12, 6}, {8, 5}, "560.28.03"}, {{12, 7}, {8, 6}, "565"},       {{12, 8}, {8, 7}, "570.26"},
    {{12, 9}, {8, 8}, "575.51.03"}, {{13, 0}, {9, 0}, "580.65.06"}, {{13, 1}, {9, 1}, "590.44.01"},
    {{13, 2}, {9, 2}, "595.45.04"}, {{13, 3}, {9, 3}, "610"},       {{13, 4}, {9, 4}, "615"},
});

constexpr std::string_view least_driver_for_cuda_11 = "450.80.02";

Driver driver_of_branch(std::string name, int branch) {
  Driver driver{.name = std::move(name), .branch = branch};
  for (const Release& release : releases) {
    if (release.branch() > branch) break;
    driver.cuda = release.cuda;
    driver.ptx_isa = release.ptx_isa;
  }
  if (branch > releases.back().branch()) driver.ptx_isa = {};
  return driver;
}

}  // namespace

std::string Version::text() const {
  return fmt::format("{}.{}", major_part, minor_part);
}

Version leading_version(std::string_view text) {
  Version version;
  const char* const end = text.end();
  const char* const dot = std::from_chars(text.begin(), end, version.major_part).ptr;
  if (dot != end && *dot == '.') std::from_chars(dot + 1, end, version.minor_part);
  return version.major_part > 0 && version.minor_part >= 0 ? version : Version();
}

bool Driver::runs(Version toolkit) const {
  if (!ptx_isa || toolkit <= cuda) return true;
  if (toolkit.major_part < 11 || toolkit.major_part != cuda.major_part) return false;
  const Version exact = leading_version(name);
  return exact.minor_part == 0 || exact >= leading_version(least_driver_for_cuda_11);
}

std::string Driver::caveat() const {
  if (ptx_isa || name.empty()) return "";
  const Release& newest = releases.back();
  return fmt::format(
      "The driver {} is newer than glowplug knows. It is judged as {} (CUDA {}), and taken to accept newer code.", name,
      newest.branch(), newest.cuda.text());
}

Driver driver_of_cuda(Version cuda) {
  if (cuda > releases.back().cuda) {
    Driver driver = driver_of_branch("for CUDA " + cuda.text(), releases.back().branch() + 1);
    driver.cuda = cuda;
    return driver;
  }
  const auto later = std::ranges::upper_bound(releases, std::max(cuda, releases.front().cuda), {}, &Release::cuda);
  const int branch = std::prev(later)->branch();
  return driver_of_branch(std::to_string(branch), branch);
}

Driver parse_driver(std::string_view text) {
  const std::string lowered = lowercase(trim(text));
  std::string_view digits = lowered;
  for (const std::string_view prefix : {"nvidia", "driver", "cuda", "version", "r", "v"}) {
    if (digits.starts_with(prefix)) digits.remove_prefix(prefix.size());
    while (!digits.empty() && contains(" -_:", digits.substr(0, 1))) digits.remove_prefix(1);
  }
  if (digits.ends_with(".x")) digits.remove_suffix(2);
  const Strings parts = split(digits, '.');
  const Version version = leading_version(digits);
  if (parts.size() <= 3 && std::ranges::all_of(parts, [](const auto& part) { return parse_integer(part) >= 0; })) {
    if (version.major_part >= releases.front().branch() && version.major_part < 2000) {
      return driver_of_branch(std::string(digits), version.major_part);
    }
    // Further on, a number is more likely a driver's with a digit missing.
    const bool may_come = version > releases.back().cuda && version.major_part < 30 && version.minor_part < 20;
    if (may_come || std::ranges::count(releases, version, &Release::cuda) > 0) return driver_of_cuda(version);
  }
  throw Error(fmt::format(
      "'{}' is not a driver version. Give the one that nvidia-smi shows, such as 550.54.14 or 550 ({} at the least), "
      "or its CUDA version, such as 12.4",
      printable(text), releases.front().branch()));
}

Driver newest_driver_for(int capability) {
  if (capability < 30) return driver_of_branch("390", 390);
  if (capability < 50) return driver_of_branch("470", 470);
  if (capability < 75) return driver_of_branch("580", 580);
  return driver_of_branch("", releases.back().branch() + 1);
}

Version first_toolkit_for(int capability) {
  static constexpr auto added = std::to_array<std::pair<int, Version>>({
      {60, {8, 0}},   {61, {8, 0}},   {62, {8, 0}},   {70, {9, 0}},   {72, {9, 1}},   {75, {10, 0}},  {80, {11, 0}},
      {86, {11, 1}},  {87, {11, 4}},  {88, {13, 0}},  {89, {11, 8}},  {90, {11, 8}},  {100, {12, 8}}, {101, {12, 8}},
      {103, {12, 9}}, {107, {13, 4}}, {110, {13, 0}}, {120, {12, 8}}, {121, {12, 9}},
  });
  if (capability < 60) return {7, 0};
  const auto found = std::ranges::find(added, capability, &std::pair<int, Version>::first);
  return found != added.end() ? found->second : Version();
}

Version last_toolkit_for(int capability) {
  if (capability < 30) return {8, 0};
  if (capability < 35) return {10, 2};
  if (capability < 50) return {11, 8};
  return capability < 75 || capability == 101 ? Version{12, 9} : Version();
}

Version toolkit_of_isa(Version isa) {
  const auto release = std::ranges::lower_bound(releases, isa, {}, &Release::ptx_isa);
  return release != releases.end() ? release->cuda : Version();
}

std::string driver_of_toolkit(Version toolkit) {
  const auto release = std::ranges::lower_bound(releases, toolkit, {}, &Release::cuda);
  return toolkit && release != releases.end() ? std::string(release->driver) : "";
}

std::string least_driver_for_toolkit(Version toolkit) {
  if (toolkit.major_part == 11 && toolkit.minor_part > 0) return std::string(least_driver_for_cuda_11);
  return driver_of_toolkit(toolkit.major_part >= 11 ? Version{toolkit.major_part, 0} : toolkit);
}

}  // namespace glowplug
