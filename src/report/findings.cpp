#include "report/findings.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"

namespace glowplug {
namespace {

Colour colour_of(Severity severity) {
  if (severity == Severity::error) return Colour::red;
  return severity == Severity::warning ? Colour::yellow : Colour::cyan;
}

std::string heading(const Finding& finding, const Terminal& terminal) {
  std::string text = terminal.paint(colour_of(finding.severity), name_of(finding.severity)) + ": " +
                     terminal.paint(Colour::bold, printable(finding.id));
  if (finding.seconds) text += fmt::format(" ({})", seconds_text(*finding.seconds));
  return text + "\n";
}

}  // namespace

std::string wrapped(std::string_view paragraph, std::size_t columns, std::string_view indent) {
  std::string text;
  std::string line;
  for (const auto& word : words(paragraph)) {
    if (!line.empty() && line.size() + 1 + word.size() > columns) text += std::exchange(line, "") + "\n";
    line += std::string(line.empty() ? indent : " ") + printable(word);
  }
  return line.empty() ? text : text + line + "\n";
}

std::string findings_text(const Findings& findings, const Terminal& terminal) {
  Strings blocks;
  for (const Finding& finding : findings) {
    std::string text = heading(finding, terminal);
    for (const auto& paragraph : split(finding.evidence, '\n')) text += wrapped(paragraph, terminal.columns, "  ");
    if (!finding.fix.empty()) {
      text += finding.needs_administrator ? "  Fix (needs an administrator):\n" : "  Fix:\n";
      for (const auto& line : split(trim(finding.fix), '\n')) {
        text += "    " + terminal.paint(line.starts_with('#') ? Colour::dim : Colour::green, printable(line)) + "\n";
      }
    }
    blocks.push_back(text);
  }
  return join(blocks, "\n");
}

Json findings_json(const Findings& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"id", finding.id},
                    {"severity", name_of(finding.severity)},
                    {"evidence", finding.evidence},
                    {"fix", finding.fix},
                    {"seconds", finding.seconds ? Json(std::round(*finding.seconds * 1e6) / 1e6) : Json()},
                    {"needs_administrator", finding.needs_administrator}});
  }
  return list;
}

std::string seconds_text(double seconds) {
  if (seconds < 0.0995) return fmt::format("{:.0f} ms", seconds * 1000);
  return fmt::format("{:.{}f} s", seconds, seconds < 9.995 ? 2 : 1);
}

}  // namespace glowplug
