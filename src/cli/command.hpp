#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

// Commands describe themselves with these plain types, so that only parser.cpp pays for compiling CLI11.
namespace glowplug::cli {

struct Option {
  std::string name;   // "--json", or "PATH" for the operands
  std::string value;  // "FILE"; empty for a flag and for the operands
  std::string help;
  Strings choices;
  bool repeats = false;
  bool required = false;

  [[nodiscard]] bool is_operand() const { return !name.starts_with('-'); }
};

// Where the user's own command line stands, if the command takes one.
enum class Wrapped { none, after_options, after_dashes };

struct Arguments {
  std::map<std::string, Strings> given;
  Strings command;

  [[nodiscard]] bool has(const std::string& name) const { return given.contains(name); }
  [[nodiscard]] Strings values(const std::string& name) const { return has(name) ? given.at(name) : Strings(); }
  [[nodiscard]] std::optional<std::string> value(const std::string& name) const {
    return has(name) ? std::optional(given.at(name).back()) : std::nullopt;
  }
  // Throws unless the value is a time, such as 90s or 5m, of up to a year.
  [[nodiscard]] std::optional<Seconds> time(const std::string& name) const;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  Wrapped wrapped = Wrapped::none;
  int (*run)(const Arguments&) = nullptr;
};

// In the order of `glowplug --help`.
std::vector<Command> all_commands();

}  // namespace glowplug::cli
