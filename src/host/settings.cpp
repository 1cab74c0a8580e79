#include "host/settings.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <map>

#include "base/error.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

constexpr const char* administrators_file = "/etc/glowplug.toml";
constexpr std::string_view format_version = "1";

struct Number {
  const char* name;
  double Settings::* member;
  bool is_duration;
};
constexpr Number numbers[] = {{"spare_idle", &Settings::spare_idle_s, true},
                              {"template_idle", &Settings::template_idle_s, true},
                              {"long_run", &Settings::long_run_s, true},
                              {"max_templates", &Settings::max_templates, false},
                              {"max_template_memory_mib", &Settings::max_template_memory_mib, false},
                              {"max_snapshot_disk_mib", &Settings::max_snapshot_disk_mib, false}};

// Each setting's text, and where it was found.
struct Source {
  std::string value;
  std::string place;
};
using Sources = std::map<std::string, Source>;

Sources parse_file(const std::string& text, const std::string& path) {
  Sources sources;
  try {
    for (const auto& [key, node] : toml::parse(text)) {
      std::string value = node.value_or(std::string());
      if (node.is_number()) value = fmt::format("{}", node.value_or(0.0));
      if (node.is_boolean()) value = node.value_or(false) ? "true" : "false";
      sources[lowercase(key.str())] = {value,
                                       fmt::format("{} in {}, line {},", key.str(), path, key.source().begin.line)};
    }
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}, line {}, is not TOML: {}. A line reads like spares = \"auto\", with the quotes.", path,
                            error.source().begin.line, printable(error.description())));
  }
  return sources;
}

Error bad_value(const Source& source, std::string_view expected) {
  return Error(fmt::format("{} is \"{}\", but must be {}.", source.place, printable(source.value), expected));
}

void apply_sources(const Sources& sources, Settings& settings) {
  static const std::map<std::string, Wish> wishes{
      {"never", Wish::never}, {"auto", Wish::automatic}, {"always", Wish::always}};
  for (const auto& [name, source] : sources) {
    const std::string value = lowercase(trim(source.value));
    const auto* number = std::ranges::find(numbers, name, &Number::name);
    if (name == "level") {
      const auto level = protocol::choice_named<Level>(value);
      if (!level) throw bad_value(source, "one of " + join(level_names(), ", "));
      settings.ceiling = {};
      lower(settings.ceiling, {*level, {ReasonId::setting, "level", "", fmt::format("{} is {}", source.place, value)}});
    } else if (name == "spares" || name == "snapshots") {
      if (!wishes.contains(value)) throw bad_value(source, "one of auto, always, never");
      (name == "spares" ? settings.spares : settings.snapshots) = wishes.at(value);
    } else if (number != std::end(numbers) && number->is_duration) {
      if (!parse_duration(value)) throw bad_value(source, "a time such as 90s, 10m or 2h");
      settings.*number->member = *parse_duration(value);
    } else if (number != std::end(numbers)) {
      if (parse_integer(value).value_or(-1) < 0) throw bad_value(source, "a whole number");
      settings.*number->member = static_cast<double>(*parse_integer(value));
      if (number->member == &Settings::max_snapshot_disk_mib)
        settings.max_remote_snapshot_mib = settings.max_snapshot_disk_mib;
    } else if (name != "version" || value != format_version) {
      settings.unknown.push_back(source.place);
    }
  }
}

Sources from_variables(const Environment& environment) {
  Strings names{"level", "spares", "snapshots"};
  for (const Number& number : numbers) names.emplace_back(number.name);
  Sources sources;
  for (const auto& name : names) {
    std::string variable = "GLOWPLUG_" + name;
    std::ranges::transform(variable, variable.begin(), ::toupper);
    if (!environment.text(variable).empty()) sources[name] = {environment.text(variable), variable};
  }
  return sources;
}

void hold_under_ceilings(const std::string& text, Settings& settings) {
  Settings limits = settings;
  try {
    apply_sources(parse_file(text, administrators_file), limits);
  } catch (const Error& error) {  // users cannot mend this file, so their commands still run
    limits.ceiling = {Level::plain, {ReasonId::setting, administrators_file, "", error.what()}};
  }
  lower(settings.ceiling, limits.ceiling);
  settings.snapshots = std::min(settings.snapshots, limits.snapshots);
  settings.spares = std::min(settings.spares, limits.spares);
  for (const Number& number : numbers)
    settings.*number.member = std::min(settings.*number.member, limits.*number.member);
  settings.max_remote_snapshot_mib = std::min(settings.max_remote_snapshot_mib, settings.max_snapshot_disk_mib);
}

}  // namespace

Settings combine_settings(const SettingsFiles& files, const Environment& environment, std::optional<Level> flag) {
  const double memory_mib = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) / (1 << 20);
  Settings settings{.max_template_memory_mib = memory_mib / 4};
  apply_sources(parse_file(files.text, files.path), settings);
  apply_sources(from_variables(environment), settings);
  if (flag) apply_sources({{"level", {std::string(name_of(*flag)), "--level"}}}, settings);
  hold_under_ceilings(files.administrators_text, settings);
  return settings;
}

Settings load_settings(const Environment& environment, std::optional<Level> flag) {
  const fs::path path = settings_file(environment);
  return combine_settings({path, try_read_file(path).value_or(""), try_read_file(administrators_file).value_or("")},
                          environment, flag);
}

}  // namespace glowplug
