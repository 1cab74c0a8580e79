#include "report/verification.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/reasons.hpp"

namespace glowplug {
namespace {

// A long line is shown from a little before the place where it departs from the other.
std::string excerpt_beside(std::string_view line, std::string_view other) {
  constexpr std::size_t longest_shown = 200;
  const auto shared = static_cast<std::size_t>(std::ranges::mismatch(line, other).in1 - line.begin());
  const std::size_t start = shared < longest_shown * 3 / 4 ? 0 : shared - longest_shown / 4;
  if (line.ends_with('\r')) line.remove_suffix(1);  // a terminal's
  return (start > 0 ? "..." : "") + printable(line.substr(start, longest_shown));
}

std::string difference_as_text(const Difference& difference) {
  const bool is_between_bare_runs = difference.kind == Difference::Kind::unrepeatable;
  std::string text = fmt::format(
      "\n{}\n  bare:     {}\n  {} {}\n", printable(difference.what), excerpt_beside(difference.bare, difference.other),
      is_between_bare_runs ? "again:   " : "glowplug:", excerpt_beside(difference.other, difference.bare));
  if (difference.kind == Difference::Kind::frozen)
    text += "  This is fresh in each bare run, but frozen: every prepared run had the same value.\n";
  return text;
}

}  // namespace

std::string verification_as_text(const Verification& verification) {
  const RunRecord& outcome = verification.outcome.run;
  const char* verdict = "differ.";
  if (verification.has_passed())
    verdict = verification.differences.empty() ? "did the same."
                                               : "did the same, but for what differs between bare runs too.";
  std::string text =
      fmt::format("The bare command and glowplug's run at level {} {}\n", name_of(outcome.level), verdict);
  if (outcome.level == Level::plain)
    text += "It went no higher because " + printable(evidence_of(outcome.reasons.front())) + ".\n";

  constexpr std::size_t most_unrepeatable_shown = 5;
  std::size_t unrepeatable = 0;
  std::string unchecked;
  for (const Difference& each : verification.differences) {
    if (each.kind != Difference::Kind::unrepeatable) {
      text += difference_as_text(each);
    } else if (++unrepeatable <= most_unrepeatable_shown) {
      unchecked += difference_as_text(each);
    }
  }
  if (unrepeatable == 0) return text;
  text += "\nWhat differs between two bare runs was not checked. If it is a result, seed the program.\n" + unchecked;
  if (unrepeatable > most_unrepeatable_shown)
    text += fmt::format("\nand {} more\n", unrepeatable - most_unrepeatable_shown);
  return text;
}

std::string verification_step_as_text(const std::string& step) {
  return "glowplug: verifying: " + step + "\n";
}

}  // namespace glowplug
