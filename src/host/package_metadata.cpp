#include "host/package_metadata.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"

namespace glowplug {
namespace {

constexpr int any_minor = 999;

// Markers are not evaluated in full: it is enough to leave out other systems, and to tell extras.
bool applies_on_linux(std::string_view marker) {
  std::string text = join(words(lowercase(marker)), "");
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  const bool names_other = contains(text, "==win") || contains(text, "==darwin");
  return !contains(text, "!=linux") && (!names_other || contains(text, "==linux"));
}

// One for each that the marker names, or else one that is empty.
Strings extras_in(std::string_view marker) {
  std::string text(marker);
  std::ranges::replace_if(text, [](char letter) { return contains("\"'()=;", {&letter, 1}); }, ' ');
  const Strings parts = words(text);
  Strings extras;
  for (std::size_t index = 1; index < parts.size(); ++index) {
    if (parts[index - 1] == "extra") extras.push_back(normalised_name(parts[index]));
  }
  return extras.empty() ? Strings{""} : extras;
}

// One clause: "==2.16.0", "<13.0a0", "~=2.1", or conda's "11.8.* build".
void add_bound(Dependency& dependency, std::string_view clause) {
  const std::size_t digit = std::min(clause.find_first_of("0123456789"), clause.size());
  const std::string_view relation = trim(clause.substr(0, digit));
  const std::string number(clause.substr(digit, clause.find_first_of(" )", digit) - digit));
  const Strings parts = split(number, '.');
  const Version version = leading_version(number);
  const Version last_of_major{version.major_part, any_minor};
  if (!version || relation == "!=") return;
  if (!relation.starts_with('<')) dependency.oldest = version;
  if (relation == "<" && (parts.size() < 3 || !leading_version(parts[2]))) {
    dependency.newest = version.minor_part > 0 ? Version{version.major_part, version.minor_part - 1}
                                               : Version{version.major_part - 1, any_minor};
  } else if (!relation.starts_with('>')) {
    const bool leaves_minor_open = parts.size() > 1 && parts.size() < 3 && (parts[1] == "*" || relation == "~=");
    dependency.newest = leaves_minor_open ? last_of_major : version;
  }
  if (relation.starts_with("==") && !number.ends_with('*')) dependency.exact_version = number;
}

// "cuda-toolkit[cublas,cudart]==13.0.2", or conda's "cuda-cudart >=12.4,<13.0a0" and "cudatoolkit 11.8.*".
Dependency parse_dependency(std::string_view text) {
  text = trim(text);
  const std::string_view name = text.substr(0, text.find_first_of(" [(<>=!~@"));
  Dependency dependency{.name = normalised_name(name)};
  text = trim(text.substr(name.size()));
  if (const auto close = text.find(']'); text.starts_with('[') && close != std::string_view::npos) {
    for (const std::string& extra : split(text.substr(1, close - 1), ','))
      dependency.extras.push_back(normalised_name(extra));
    text = trim(text.substr(close + 1));
  }
  if (text.starts_with('(')) text.remove_prefix(1);
  if (text.starts_with('@') || text.starts_with('*')) return dependency;
  for (const std::string& clause : split(text, ',')) add_bound(dependency, clause);
  return dependency;
}

}  // namespace

Strings PackageMetadata::extras() const {
  std::set<std::string> names;
  for (const Dependency& dependency : dependencies) names.insert(dependency.for_extra);
  return {names.begin(), names.end()};
}

std::string normalised_name(std::string_view name) {
  std::string plain = lowercase(trim(name));
  std::ranges::replace_if(plain, [](char letter) { return letter == '_' || letter == '.'; }, '-');
  return plain;
}

PackageMetadata parse_wheel_metadata(std::string_view text) {
  PackageMetadata package;
  for (const std::string& line : split(text, '\n')) {
    if (line.empty() || line == "\r") break;  // the description follows
    const auto colon = line.find(':');
    const std::string field = lowercase(line.substr(0, colon));
    const std::string_view value = std::string_view(line).substr(colon + 1);
    if (field == "name") package.name = normalised_name(value);
    if (field == "version") package.version = trim(value);
    const std::string_view requirement = value.substr(0, value.find(';'));
    const std::string_view marker = value.substr(requirement.size());
    if (field != "requires-dist" || !applies_on_linux(marker)) continue;
    for (const std::string& extra : extras_in(marker)) {
      package.dependencies.emplace_back(parse_dependency(requirement)).for_extra = extra;
    }
  }
  return package;
}

PackageMetadata parse_conda_index(std::string_view text, Strings* files) {
  try {
    const Json index = Json::parse(text);
    PackageMetadata package{.name = normalised_name(index.value("name", "")), .version = index.value("version", "")};
    for (const std::string& each : index.value("depends", Strings())) {
      package.dependencies.emplace_back(parse_dependency(each)).is_condas = true;
    }
    if (files != nullptr) *files = index.value("files", Strings());
    return package;
  } catch (const Json::exception&) {
    throw Error("corrupt: it is not the JSON that describes a conda package");
  }
}

std::vector<Dependency> with_all_they_need(std::vector<Dependency> wanted,
                                           const std::function<const PackageMetadata*(const Dependency&)>& look_up) {
  std::set<const Dependency*> added;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const PackageMetadata* package = look_up(wanted[index]);
    if (package == nullptr) continue;
    for (const Dependency& needed : package->dependencies) {
      const bool is_asked_for =
          needed.for_extra.empty() || std::ranges::count(wanted[index].extras, needed.for_extra) > 0;
      if (is_asked_for && added.insert(&needed).second) wanted.push_back(needed);
    }
  }
  return wanted;
}

}  // namespace glowplug
