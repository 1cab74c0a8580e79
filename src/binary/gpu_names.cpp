#include "binary/gpu_names.hpp"

#include <fmt/format.h>
#include <regex.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "binary/arch.hpp"
#include "binary/gpu_models.hpp"

// A name is taken only if all of it is understood: one model, and around it words that never change the chip.
namespace glowplug {
namespace {

constexpr std::size_t longest_name = 200;

// libc's, since <regex> takes seconds to compile.
class Pattern {
 public:
  explicit Pattern(const char* expression) { ::regcomp(&compiled_, expression, REG_EXTENDED); }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { ::regfree(&compiled_); }

  // Returns what it has taken out; empty if nothing matches.
  std::string cut_from(std::string& text) const {
    regmatch_t match{};
    if (::regexec(&compiled_, text.c_str(), 1, &match, 0) != 0) return "";
    std::string found = text.substr(match.rm_so, match.rm_eo - match.rm_so);
    text.erase(match.rm_so, found.size());
    return found;
  }

 private:
  regex_t compiled_{};
};

// "A100-SXM4" gives "a100-sxm4-". Only numbers keep their ends, so that A10 is no part of A100.
std::string key_of(std::string_view name) {
  std::string key;
  for (const unsigned char letter : lowercase(name) + " ") {
    if (std::isdigit(letter) == 0 && !key.empty() && std::isdigit(key.back()) != 0) key += '-';
    if (std::isalnum(letter) != 0) key += static_cast<char>(letter);
  }
  return key;
}

std::string cut_generation(std::string& key) {
  static const Pattern generation(
      "fermi|kepler|maxwell|pascal|volta|turing|ampere|ada(lovelace)?|lovelace|hopper|blackwell");
  const std::string found = generation.cut_from(key);
  return found.ends_with("lovelace") ? "ada" : found;
}

struct Model {
  std::string name;
  int capability = 0;
  std::string key;  // without its series or generation
  std::string series_key;
};

const std::vector<Model>& models() {
  static const std::vector<Model> all = [] {
    std::vector<Model> list;
    for (const auto& [capability, series, names] : gpu_series()) {
      for (const std::string& name : split(names, ',')) {
        list.push_back(
            {std::string(trim(fmt::format("{} {}", series, name))), capability, key_of(name), key_of(series)});
        cut_generation(list.back().key);
      }
    }
    return list;
  }();
  return all;
}

// Memory, a board's form, a share of the GPU, a count.
bool says_nothing_of_the_chip(std::string rest) {
  static const Pattern detail(
      "^([0-9]+-(gb?|gbps|gib|mi?b|w|[abcq])|(sxm|hbm|g?ddr|nvl)([0-9]{1,2}-[ex]?)?|(v|x|rev)[0-9]-|pg[0-9]+-[0-9]+-|"
      "mig|"
      "pcie?|"
      "ti|super|nx|cnx|sff|fhhl|dgxs|lc|ac|mega|active|passive|oem|lhr|laptop|notebook|mobile|embedded|maxq|with|"
      "design|"
      "server|workstation|edition|refresh|generation|gpus?|tensorcore|developerkit|devkit)*([0-9]{1,2}-)?$");
  detail.cut_from(rest);
  return rest.empty();
}

// The longest models that the key starts with.
std::vector<const Model*> models_spelled(const std::string& key, const std::string& generation) {
  std::map<std::size_t, std::vector<const Model*>> by_length;
  for (const Model& model : models()) {
    for (const std::string& spelling : {model.series_key + model.key, model.key}) {
      if (!key.starts_with(spelling) || !says_nothing_of_the_chip(key.substr(spelling.size()))) continue;
      if (generation.empty() || generation == lowercase(generation_of(model.capability)))
        by_length[spelling.size()].push_back(&model);
    }
  }
  return by_length.empty() ? std::vector<const Model*>() : by_length.rbegin()->second;
}

// The capabilities that a name may mean, each with a model that has it.
using Meanings = std::map<int, std::string>;

Meanings meanings_of_generation(const std::string& generation) {
  Meanings meanings;
  for (const Model& model : models()) {
    const bool is_named = lowercase(generation_of(model.capability)) == generation;
    if (is_named && model.capability != 72)
      meanings.emplace(model.capability, model.name);  // nobody calls Xavier Volta
  }
  return meanings;
}

Meanings meanings_of(std::string name) {
  // What nvidia-smi -L, Slurm, SageMaker, Azure and price lists put around a name.
  static const Pattern wrapping(
      R"(^ *(gpu [0-9]+:|(gres/)?gpu:|ml\.|(standard_)?n[cdv][0-9]+[a-z]*_|[0-9]{1,2} ?(x|×))|\((r|tm|uuid[^)]*)\)|nvidia|geforce)");
  static const Pattern brand("^(tesla|quadro|grid|drive|dgx|hgx|rtx|gtx)");
  while (!wrapping.cut_from(name).empty()) continue;
  for (const auto& [capability, prefixes] : cloud_machines()) {
    for (const std::string& prefix : split(prefixes, ',')) {
      if ((name + ".").starts_with(prefix) && !contains(name, " ")) return {{capability, name}};
    }
  }
  std::string key = key_of(name);
  const std::string generation = cut_generation(key);
  if (key.empty()) return meanings_of_generation(generation);
  // A brand tells models apart, as in GTX TITAN X. Where it fits none it is a slip, unless a bare number is all the
  // rest.
  std::vector<const Model*> found = models_spelled(key, generation);
  while (found.empty() && !brand.cut_from(key).empty() && std::isalpha(key[0]) != 0)
    found = models_spelled(key, generation);
  Meanings meanings;
  for (const Model* model : found) meanings.emplace(model->capability, model->name);
  return meanings;
}

// A capability beside the name, as in "H100 (sm_90)", must agree with it.
Meanings meanings_of_text(std::string_view text) {
  if (text.size() > longest_name) return {};
  if (const auto capability = parse_capability(text)) return {{*capability, ""}};
  Meanings stated;
  Strings rest;
  const Strings all = words(lowercase(text));
  for (const std::string& word : all) {
    const bool is_bracketed = word.starts_with('(') && word.ends_with(')');
    const auto capability = parse_capability(is_bracketed ? word.substr(1, word.size() - 2) : word);
    // A lone number is part of the name or its memory, unless it could be a GPU of its own, as in "T4 86".
    const bool is_plain =
        !parse_integer(word) || (capability >= 50 && &word == &all.back() && names_a_gpu(join(rest, " ")));
    if (capability && is_plain) {
      stated.emplace(*capability, "");
    } else {
      rest.push_back(word);
    }
  }
  Meanings meanings = meanings_of(join(rest, " "));
  if (stated.size() == 1 && meanings.contains(stated.begin()->first)) return stated;
  if (!meanings.empty()) meanings.merge(stated);
  return meanings;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t changed = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string described(int capability, const std::string& model) {
  return model.empty() ? Arch{capability}.name() : fmt::format("{} ({})", Arch{capability}.name(), model);
}

// Models that stand within the text come first, and of those as near, the ones that start alike.
Strings nearest_models(std::string_view text) {
  static const Pattern maker("nvidia|geforce");
  std::string key = key_of(text.substr(0, longest_name));
  while (!maker.cut_from(key).empty()) continue;
  std::multimap<std::tuple<bool, std::size_t, bool>, const Model*> by_distance;
  for (const Model& model : models()) {
    const std::size_t distance = std::min(edit_distance(key, key_of(model.name)), edit_distance(key, model.key));
    const bool is_within = contains(key, (std::isdigit(model.key[0]) != 0 ? model.series_key : "") + model.key);
    by_distance.emplace(std::tuple(!is_within, distance, key[0] != model.key[0]), &model);
  }
  Strings nearest;
  for (const auto& [distance, model] : by_distance) {
    if (nearest.size() < 3) nearest.push_back(described(model->capability, model->name));
  }
  return nearest;
}

// "A40 T4" and "80 86" are two GPUs each. "Orin Nano", "H100 80" and "A6000 Ada" are not, though each word names one.
bool is_several(const Strings& parts) {
  if (names_a_gpu(join(parts, " "))) return false;
  const auto numbers = std::ranges::count_if(
      parts, [](const std::string& part) { return parse_integer(part) && parse_capability(part); });
  const auto stands_alone = [](const std::string& part) {
    std::string key = key_of(part);
    return names_a_gpu(part) && cut_generation(key).empty();
  };
  return (numbers == 0 || numbers == std::ssize(parts)) && std::ranges::all_of(parts, stands_alone);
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
  const Meanings meanings = meanings_of_text(text);
  if (meanings.size() == 1) return meanings.begin()->first;
  Strings choices;
  for (const auto& [capability, model] : meanings) choices.push_back(described(capability, model));
  const std::string problem =
      meanings.empty() ? "is not a GPU that glowplug knows. The nearest are " + join(nearest_models(text), ", ")
                       : "may mean " + join(choices, " or ");
  throw Error(
      fmt::format("'{}' {}. Put commas between GPUs, or give a compute capability such as 8.6; "
                  "`nvidia-smi --query-gpu=name,compute_cap --format=csv` on that machine shows it",
                  printable(text.substr(0, longest_name)), problem));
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
    if (trim(item) == "name" || trim(item) == "compute_cap") continue;  // nvidia-smi's heading
    if (is_several(parts)) {
      names.insert(names.end(), parts.begin(), parts.end());
    } else {
      names.emplace_back(trim(item));
    }
  }
  return names;
}

bool names_a_gpu(std::string_view text) {
  return meanings_of_text(text).size() == 1;
}

}  // namespace glowplug
