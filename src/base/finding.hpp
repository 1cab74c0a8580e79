#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug {

// In order of weight. An error stops the program, a warning slows it, a note only informs.
enum class Severity { error, warning, note };

constexpr std::string_view name_of(Severity severity) {
  if (severity == Severity::error) return "error";
  return severity == Severity::warning ? "warning" : "note";
}

// One cause of a slow or failed start.
struct Finding {
  std::string id;  // "ptx-jit"; each has a section in the manual
  Severity severity = Severity::warning;
  std::string evidence;           // what was seen on this machine, as sentences
  std::string fix;                // lines to paste into a shell; advice stands in lines that start with "# "
  std::optional<double> seconds;  // measured, never guessed
  bool needs_administrator = false;
};

using Findings = std::vector<Finding>;

}  // namespace glowplug
