#include "binary/gpu_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "binary/arch.hpp"

namespace glowplug {
namespace {

struct Chip {
  int capability;
  std::string_view generation;
  std::string_view models;  // in lower case, with the spaces and dashes within a name left out
};

// From NVIDIA's list of compute capabilities. A name under two capabilities is ambiguous.
constexpr auto chips = std::to_array<Chip>({
    {20, "Fermi", "c2050 c2070 c2075 m2050 m2070 m2090 gtx470 gtx480 gtx570 gtx580 gtx590"},
    {21, "Fermi", "gtx460 gtx550 gtx560"},
    {30, "Kepler", "k10 k520 k600 k2000 k4000 k4200 k5000 gtx650 gtx660 gtx670 gtx680 gtx690 gtx760 gtx770"},
    {32, "Kepler", "tk1"},
    {35, "Kepler", "k20 k40 k5200 k6000 gtx780 gtxtitan titanblack titanz gt710"},
    {37, "Kepler", "k80"},
    {50, "Maxwell",
     "m10 k620 k1200 k2200 m1200 m1000m m2000m gtx745 gtx750 gtx850m gtx950m gtx960m 840m 930m 930mx 940m 940mx "
     "mx110 mx130"},
    {52, "Maxwell", "m4 m6 m40 m60 m2000 m2200 m4000 m5000 m6000 gtx950 gtx960 gtx965 gtx970 gtx980 gtxtitanx"},
    {53, "Maxwell", "tx1 jetsonnano"},
    {60, "Pascal", "p100 gp100"},
    {61, "Pascal",
     "p4 p6 p40 p400 p520 p600 p620 p1000 p2000 p2200 p3000 p3200 p4000 p5000 p6000 gt1030 gtx1050 gtx1060 gtx1070 "
     "gtx1080 titanx titanxp titanxpascal mx150 mx230 mx250 mx330 mx350"},
    {62, "Pascal", "tx2"},
    {70, "Volta", "v100 gv100 titanv"},
    {72, "Volta", "xavier"},
    {75, "Turing",
     "t4 t400 t500 t550 t600 t1000 t1200 t2000 gtx1630 gtx1650 gtx1660 rtx2060 rtx2070 rtx2080 titanrtx mx450 mx550 "
     "quadrortx3000 quadrortx4000 quadrortx5000 quadrortx6000 rtx3000 rtx4000 rtx5000 rtx6000 rtx8000"},
    {80, "Ampere", "a100 a800 a30"},
    {86, "Ampere",
     "a2 a10 a16 a40 a400 a500 a1000 a2000 a3000 a4000 a4500 a5000 a5500 a6000 rtx2050 rtx3050 rtx3060 rtx3070 "
     "rtx3080 rtx3090 mx570"},
    {87, "Ampere", "orin"},
    {88, "Ampere", ""},
    {89, "Ada",
     "l2 l4 l20 l40 rtx4050 rtx4060 rtx4070 rtx4080 rtx4090 rtx500ada rtx1000ada rtx2000ada rtx3000ada rtx3500ada "
     "rtx4000ada rtx4000sffada rtx4500ada rtx5000ada rtx5880ada rtx6000ada rtx3000 rtx4000 rtx5000 rtx6000"},
    {90, "Hopper", "h20 h100 h200 h800 gh200"},
    {100, "Blackwell", "b100 b200 gb200"},
    {101, "Blackwell", ""},
    {103, "Blackwell", "b300 gb300"},
    {110, "Blackwell", "thor"},
    {120, "Blackwell",
     "rtx5050 rtx5060 rtx5070 rtx5080 rtx5090 rtxpro500 rtxpro1000 rtxpro2000 rtxpro3000 rtxpro4000 rtxpro4500 "
     "rtxpro5000 rtxpro6000"},
    {121, "Blackwell", "gb10 dgxspark"},
});

bool is_digit(char letter) {
  return std::isdigit(static_cast<unsigned char>(letter)) != 0;
}

// "A100-SXM4" gives a, 100, sxm, 4, so that a model matches whole runs only: A10 is no part of A100.
Strings runs_of(std::string_view name) {
  Strings runs;
  char previous = ' ';
  for (const char letter : name) {
    const bool counts = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (counts && (previous == ' ' || is_digit(previous) != is_digit(letter))) runs.emplace_back();
    if (counts) runs.back() += letter;
    previous = counts ? letter : ' ';
  }
  return runs;
}

// A model that the runs from `first` to `last` spell.
struct Match {
  std::size_t first;
  std::size_t last;
  std::size_t length;
  int capability;
};

std::vector<Match> matches_in(const Strings& runs) {
  std::vector<Match> matches;
  for (std::size_t first = 0; first < runs.size(); ++first) {
    const bool is_memory = first + 1 < runs.size() && runs[first + 1] == "gb";
    const bool is_bare_number = is_digit(runs[first][0]) && !is_memory &&
                                (first == 0 || runs[first - 1] == "geforce" || runs[first - 1] == "nvidia");
    std::string name;
    for (std::size_t last = first; last < std::min(runs.size(), first + 5); ++last) {
      name += runs[last];
      for (const Chip& chip : chips) {
        for (const std::string& model : words(chip.models)) {
          const bool is_spelled = model == name || (is_bare_number && (model == "gtx" + name || model == "rtx" + name));
          if (is_spelled) matches.push_back({first, last, model.size(), chip.capability});
        }
      }
    }
  }
  return matches;
}

// Of models that share a run, the longest counts. Others all count, so that two GPUs in one name are not taken for one.
std::set<int> capabilities_of_model(const Strings& runs) {
  const std::vector<Match> matches = matches_in(runs);
  std::set<int> found;
  for (const Match& match : matches) {
    const auto covers_it = [&](const Match& other) {
      return other.length > match.length && other.first <= match.last && match.first <= other.last;
    };
    if (std::ranges::none_of(matches, covers_it)) found.insert(match.capability);
  }
  return found;
}

std::set<int> capabilities_of_generation(std::string_view name) {
  std::set<int> found;
  for (const Chip& chip : chips) {
    const bool is_named = lowercase(chip.generation) == name || (chip.capability == 89 && contains(name, "lovelace"));
    if (is_named && !chip.models.empty() && chip.capability != 72) found.insert(chip.capability);
  }
  return found;
}

}  // namespace

std::optional<int> parse_capability(std::string_view text) {
  const std::string lowered = lowercase(trim(text));
  std::string_view name = lowered;
  for (const std::string_view prefix : {"sm", "compute", "capability", "cc"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    while (!name.empty() && contains(" _-", name.substr(0, 1))) name.remove_prefix(1);
  }
  if (name.ends_with("+ptx")) name.remove_suffix(4);
  if (name.ends_with('a') || name.ends_with('f')) name.remove_suffix(1);
  const Strings parts = split(name, '.');
  if (parts.size() > 2 || (parts.size() == 2 && parts[1].size() != 1)) return std::nullopt;
  const auto number = parse_integer(join(parts, ""));
  if (!number || *number < 20 || *number >= 200) return std::nullopt;
  const int capability = static_cast<int>(*number);
  // A chip newer than the table is welcome; a gap in it is a typing slip.
  const bool is_known = !generation_of(capability).empty() || capability > 100;
  return is_known ? std::optional(capability) : std::nullopt;
}

int parse_gpu(std::string_view text) {
  const std::string name = lowercase(trim(text));
  if (const auto capability = parse_capability(name)) return *capability;
  std::set<int> found = capabilities_of_model(runs_of(name));
  if (found.empty()) found = capabilities_of_generation(name);
  for (const std::string& word : words(name)) {
    const auto stated = word.starts_with("sm") || contains(word, ".") ? parse_capability(word) : std::nullopt;
    if (stated && !found.empty()) found.insert(*stated);
  }
  if (found.size() == 1) return *found.begin();
  const std::string_view how = "`nvidia-smi --query-gpu=name,compute_cap --format=csv` on that machine shows it";
  if (found.empty()) {
    throw Error(fmt::format("'{}' is not a GPU that glowplug knows. Give its compute capability, such as 8.6; {}",
                            printable(text), how));
  }
  Strings choices;
  for (const int capability : found) choices.push_back(Arch{capability}.name());
  throw Error(fmt::format("'{}' may mean {}. Put commas between GPUs, or give the compute capability; {}",
                          printable(text), join(choices, " or "), how));
}

Strings gpus_in(std::string_view list) {
  // Colour codes and no-break spaces come with text that is pasted or piped.
  std::string text;
  for (; !list.empty(); list.remove_prefix(1)) {
    if (list.starts_with("\x1b[") && contains(list, "m")) {
      list.remove_prefix(list.find('m'));
    } else if (list.starts_with("\u00a0")) {
      list.remove_prefix(1);
      text += ' ';
    } else {
      text += contains(";\r\n", list.substr(0, 1)) ? ',' : list.front();
    }
  }
  Strings names;
  for (const std::string& item : split(text, ',')) {
    const Strings parts = words(item);
    if (std::ranges::all_of(parts, names_a_gpu)) {
      names.insert(names.end(), parts.begin(), parts.end());
    } else {
      names.emplace_back(trim(item));
    }
  }
  return names;
}

bool names_a_gpu(std::string_view text) {
  try {
    parse_gpu(text);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string generation_of(int capability) {
  const auto chip = std::ranges::find(chips, capability, &Chip::capability);
  return chip != chips.end() ? std::string(chip->generation) : "";
}

}  // namespace glowplug
