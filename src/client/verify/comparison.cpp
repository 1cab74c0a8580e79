#include "client/verify/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.hpp"

namespace glowplug {
namespace {

bool is_digit_at(std::string_view text, std::size_t index) {
  return index < text.size() && std::isdigit(static_cast<unsigned char>(text[index])) != 0;
}

// A name, a number, a date or a time of day is one token, so that it is masked whole.
bool is_inside_token(std::string_view text, std::size_t index) {
  const auto letter = static_cast<unsigned char>(text[index]);
  if (std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80) return true;
  if (letter == '-' || letter == '+') return is_digit_at(text, index + 1);
  return (letter == '.' || letter == ':') && is_digit_at(text, index - 1) && is_digit_at(text, index + 1);
}

// Without padding, and without what a progress bar has drawn over.
Strings tokens_of(std::string_view line) {
  line = trim(line);
  line.remove_prefix(line.rfind('\r') + 1);
  Strings tokens;
  for (std::size_t start = 0, end = 0; start < line.size(); start = end) {
    while (end < line.size() && is_inside_token(line, end)) ++end;
    if (end == start) ++end;
    if (line[start] != ' ') tokens.emplace_back(line.substr(start, end - start));
  }
  return tokens;
}

bool are_all_equal(const Strings& texts) {
  return std::ranges::adjacent_find(texts, std::not_equal_to()) == texts.end();
}

bool have_one_length(const std::vector<Strings>& lists) {
  return std::ranges::all_of(lists, [&](const Strings& each) { return each.size() == lists.front().size(); });
}

Strings column_of(const std::vector<Strings>& lists, std::size_t index) {
  Strings column;
  for (const Strings& each : lists) column.push_back(index < each.size() ? each[index] : "(ends)");
  return column;
}

template <typename Splitter>
std::vector<Strings> split_each(const Strings& texts, Splitter splitter) {
  std::vector<Strings> lists;
  std::ranges::transform(texts, std::back_inserter(lists), splitter);
  return lists;
}

// Whether `ours` has every token that the bare runs agree on. If their lines differ in length, only the ends can.
bool fits_between(const std::vector<Strings>& bare, const Strings& ours) {
  const Strings& first = bare.front();
  if (have_one_length(bare)) {
    if (ours.size() != first.size()) return false;
    for (std::size_t index = 0; index < ours.size(); ++index) {
      if (ours[index] != first[index] && are_all_equal(column_of(bare, index))) return false;
    }
    return true;
  }
  const auto shared_ends = [&](const Strings& other) {
    return std::pair(std::ranges::mismatch(first, other).in1 - first.begin(),
                     std::mismatch(first.rbegin(), first.rend(), other.rbegin(), other.rend()).first - first.rbegin());
  };
  auto agreed = shared_ends(first);
  for (const Strings& other : bare) {
    const auto [head, tail] = shared_ends(other);
    agreed = {std::min(agreed.first, head), std::min(agreed.second, tail)};
  }
  const auto [head, tail] = shared_ends(ours);
  return head >= agreed.first && tail >= agreed.second;
}

// Not a short value such as "0.00s", which may repeat by chance, nor an address, which prepared runs do share.
bool is_unlikely_to_repeat(const std::string& token) {
  const std::string_view significant =
      std::string_view(token).substr(std::min(token.find_first_not_of("-0.:"), token.size()));
  const auto digits = std::ranges::count_if(significant, [](unsigned char each) { return std::isdigit(each) != 0; });
  return !token.starts_with("0x") && (digits >= 3 || significant.size() >= 6);
}

bool has_frozen_token(const std::vector<Strings>& bare, const std::vector<Strings>& prepared) {
  if (prepared.size() < 2 || !have_one_length(bare)) return false;
  for (std::size_t index = 0; index < bare.front().size(); ++index) {
    const Strings theirs = column_of(bare, index);
    const Strings ours = column_of(prepared, index);
    // A bare run comes between two prepared ones, so it shows a slow clock's value too.
    const bool is_in_a_bare_run =
        std::ranges::any_of(bare, [&](const Strings& each) { return std::ranges::count(each, ours.front()) > 0; });
    const bool is_always_new = std::set(theirs.begin(), theirs.end()).size() == theirs.size();
    if (is_always_new && are_all_equal(ours) && !is_in_a_bare_run && is_unlikely_to_repeat(ours.front())) return true;
  }
  return false;
}

std::string without_numbers(const std::string& line) {
  Strings tokens = tokens_of(line);
  std::erase_if(tokens, [](const std::string& token) { return token.find_first_of("0123456789") != token.npos; });
  return join(tokens, " ");
}

// One thing, such as standard output, as each run left it.
class AspectComparison {
 public:
  AspectComparison(std::string name, const Strings& bare, const Strings& prepared) : name_(std::move(name)) {
    const auto lines_of = [](const std::string& text) { return split(text, '\n'); };
    const std::vector<Strings> bare_lines = split_each(bare, lines_of);
    const std::vector<Strings> our_lines = split_each(prepared, lines_of);
    has_lines_ = bare_lines.front().size() > 1;
    if (!have_one_length(bare_lines)) {
      compare_as_sets(bare_lines, our_lines);
      return;
    }
    std::size_t longest = bare_lines.front().size();
    for (const Strings& lines : our_lines) longest = std::max(longest, lines.size());
    for (std::size_t index = 0; index < longest; ++index)
      compare_line(index, column_of(bare_lines, index), column_of(our_lines, index));
  }

  [[nodiscard]] const std::vector<Difference>& differences() const { return differences_; }

 private:
  void note(Difference::Kind kind, std::size_t index, const std::string& bare, const std::string& other) {
    if (std::ranges::count(differences_, kind, &Difference::kind) > 0) return;
    differences_.push_back({kind, has_lines_ ? fmt::format("{}, line {}", name_, index + 1) : name_, bare, other});
  }

  void compare_line(std::size_t index, const Strings& bare, const Strings& prepared) {
    const auto disagreement = std::ranges::adjacent_find(bare, std::not_equal_to());
    if (disagreement == bare.end()) {
      for (const std::string& line : prepared) {
        if (line != bare.front()) note(Difference::Kind::changed, index, bare.front(), line);
      }
      return;
    }
    const std::vector<Strings> theirs = split_each(bare, tokens_of);
    const std::vector<Strings> ours = split_each(prepared, tokens_of);
    const auto misfit = std::ranges::find_if(ours, [&](const Strings& each) { return !fits_between(theirs, each); });
    if (misfit != ours.end()) {
      note(Difference::Kind::changed, index, bare.front(), prepared[misfit - ours.begin()]);
    } else if (has_frozen_token(theirs, ours)) {
      note(Difference::Kind::frozen, index, bare.front(), prepared.front());
    } else {
      note(Difference::Kind::unrepeatable, index, disagreement[0], disagreement[1]);
    }
  }

  // Lines cannot be paired where the bare runs differ in how many they have. What all of them have must be there,
  // and nothing unlike any line of theirs.
  void compare_as_sets(const std::vector<Strings>& bare, const std::vector<Strings>& prepared) {
    const auto [shortest, longest] = std::ranges::minmax_element(bare, {}, &Strings::size);
    differences_.push_back({Difference::Kind::unrepeatable, name_, counted(shortest->size() - 1, "line"),
                            counted(longest->size() - 1, "line")});
    std::map<std::string, std::size_t> runs_with;
    std::set<std::string> shapes;
    for (const Strings& lines : bare) {
      for (const std::string& line : std::set(lines.begin(), lines.end())) {
        ++runs_with[line];
        shapes.insert(without_numbers(line));
      }
    }
    for (const Strings& lines : prepared) {
      const std::set<std::string> ours(lines.begin(), lines.end());
      for (std::size_t index = 0; const std::string& line : bare.front()) {
        if (runs_with[line] == bare.size() && !ours.contains(line))
          note(Difference::Kind::changed, index, line, "(no such line)");
        ++index;
      }
      for (std::size_t index = 0; index < lines.size(); ++index) {
        if (!shapes.contains(without_numbers(lines[index])))
          note(Difference::Kind::changed, index, "(no such line)", lines[index]);
      }
    }
  }

  std::string name_;
  bool has_lines_ = false;
  std::vector<Difference> differences_;
};

// Each row names the files, one for each trial or "", that answer to each other. A run folder is new in each run, so
// files go by the parts of their paths that all trials have, and then by their order.
std::vector<Strings> pair_files(const std::vector<const Trial*>& trials) {
  std::map<std::string, std::size_t> trials_with_path;
  std::map<std::string, std::set<const Trial*>> trials_with_token;
  for (const Trial* trial : trials) {
    for (const auto& [path, text] : trial->files) {
      ++trials_with_path[path];
      for (const std::string& token : tokens_of(path)) trials_with_token[token].insert(trial);
    }
  }
  std::map<std::pair<std::string, std::size_t>, Strings> rows;
  for (std::size_t index = 0; index < trials.size(); ++index) {
    std::map<std::string, std::size_t> seen;
    for (const auto& [path, text] : trials[index]->files) {
      std::string pattern;
      for (const std::string& token : tokens_of(path))
        pattern += trials_with_token[token].size() == trials.size() ? token : "*";
      if (trials_with_path[path] == trials.size()) pattern = path;
      rows.try_emplace({pattern, seen[pattern]++}, trials.size()).first->second[index] = path;
    }
  }
  std::vector<Strings> paired;
  paired.reserve(rows.size());
  for (auto& [pattern, paths] : rows) paired.push_back(std::move(paths));
  return paired;
}

}  // namespace

std::vector<Difference> compare_trials(const std::vector<Trial>& bare, const std::vector<Trial>& prepared) {
  std::vector<const Trial*> trials;
  for (const auto* list : {&bare, &prepared}) {
    for (const Trial& trial : *list) trials.push_back(&trial);
  }
  std::vector<Difference> differences;
  const auto compare = [&](const std::string& name, const auto& text_of_trial) {
    Strings theirs;
    Strings ours;
    for (std::size_t index = 0; index < trials.size(); ++index)
      (index < bare.size() ? theirs : ours).push_back(text_of_trial(index));
    const AspectComparison comparison(name, theirs, ours);
    std::ranges::copy(comparison.differences(), std::back_inserter(differences));
  };
  compare("exit status", [&](std::size_t index) { return std::to_string(trials[index]->exit_status); });
  compare("standard output", [&](std::size_t index) { return trials[index]->output; });
  compare("standard error", [&](std::size_t index) { return trials[index]->errors; });
  for (const Strings& paths : pair_files(trials)) {
    const std::string name = "the file " + std::ranges::max(paths, {}, [](const auto& path) { return !path.empty(); });
    if (std::ranges::count(paths, "") > 0) {
      compare(name, [&](std::size_t index) { return paths[index].empty() ? "untouched" : "changed"; });
      continue;
    }
    compare("the name of " + name, [&](std::size_t index) { return paths[index]; });
    compare(name, [&](std::size_t index) { return trials[index]->files.at(paths[index]); });
  }
  return differences;
}

}  // namespace glowplug
