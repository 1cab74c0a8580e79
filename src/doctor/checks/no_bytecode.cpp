#include <algorithm>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

std::string compile_all(const Facts& facts, const std::vector<Bytecode>& lacking, std::string_view launcher) {
  const PythonInstall& python = *facts.python;
  std::string lines;
  for (const Bytecode& each : lacking) {
    // A package's neighbours are what it imports, and were installed in the same way.
    const bool has_neighbours = each.folder.parent_path().filename().native().ends_with("-packages");
    lines += launcher;
    lines +=
        python_line(facts, fmt::format("-m compileall {} {}{}", python.is_at_least(3, 5) ? "-qq -j 0" : "-q",
                                       each.folder == python.standard_library ? "-x '/(site-packages|tests?)/' " : "",
                                       quoted_path(has_neighbours ? each.folder.parent_path() : each.folder)));
  }
  return lines;
}

std::string compile(const Facts& facts, const std::vector<Bytecode>& lacking, bool can_write) {
  const PythonInstall& python = *facts.python;
  const std::string warm = "glowplug warm" + warm_arguments(facts);
  // Under that variable, warm would write where only `glowplug run` looks.
  if (can_write) return (python.writes_bytecode ? "" : "env -u PYTHONDONTWRITEBYTECODE ") + warm + "\n";
  if (!python.is_at_least(3, 8)) return compile_all(facts, lacking, "sudo ");
  return move_bytecode(facts.spare_place) + compile_all(facts, lacking, "") +
         advice("Or start your programs with `glowplug run`, after: " + warm);
}

Answer no_bytecode(const Facts& facts) {
  if (!facts.python) return Skip{no_python};
  if (facts.bytecode.empty()) return Skip{"no Python source was found"};
  std::vector<Bytecode> lacking;
  std::ranges::remove_copy_if(facts.bytecode, std::back_inserter(lacking), &Bytecode::is_current);
  if (lacking.empty()) return {};

  Strings evidence;
  for (const Bytecode& each : lacking) {
    evidence.push_back(fmt::format("There is {} bytecode for {} in {}.", each.is_stale ? "only outdated" : "no",
                                   each.name, each.folder.native()));
  }
  const bool can_write = std::ranges::all_of(lacking, &Bytecode::can_write);
  const bool heals = can_write && facts.python->writes_bytecode;
  const char* cause = can_write ? "PYTHONDONTWRITEBYTECODE is set" : "None can be written there";
  return Finding{
      .severity = heals ? Severity::note : Severity::warning,
      .evidence = first_few(evidence) + (heals ? "\nThe first start will compile it."
                                               : fmt::format("\n{}, so every start compiles it again.", cause)),
      .fix = compile(facts, lacking, can_write),
      .needs_administrator = !can_write && !facts.python->is_at_least(3, 8)};
}

}  // namespace

Checks no_bytecode_checks() {
  return {{"no-bytecode", 6, no_bytecode}};
}

}  // namespace glowplug::doctor
