#include "report/trace_text.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "report/findings.hpp"
#include "trace/activities.hpp"
#include "trace/kinds.hpp"
#include "trace/processes.hpp"
#include "trace/summary.hpp"

namespace glowplug {
namespace {

using trace::Kind;

struct Row {
  std::optional<Kind> kind;  // none for the rest of everything
  std::string label;
  std::string suffix;
  std::string where;
  double seconds = 0;
  double under_way_s = 0;  // when a fifth of it had passed
  std::vector<std::size_t> phases;
};

std::vector<trace::Stretch> stretches_of(const Row& row, const trace::Result& result) {
  std::vector<bool> is_in_row(result.phases.size());
  for (const std::size_t index : row.phases) is_in_row[index] = true;
  std::vector<trace::Stretch> own;
  std::ranges::copy_if(result.stretches, std::back_inserter(own), [&](auto& each) { return is_in_row[each.phase]; });
  return own;
}

double when_under_way(const Row& row, const trace::Result& result) {
  double left_s = row.seconds / 5;
  for (const trace::Stretch& stretch : stretches_of(row, result)) {
    if (stretch.seconds >= left_s) return stretch.start_s + left_s;
    left_s -= stretch.seconds;
  }
  return result.wall_s;
}

std::string label_of(trace::Phase phase) {
  phase.where.clear();
  return describe(phase);
}

std::string suffix_of(const trace::Phase& phase, std::size_t phases, const trace::Result& result) {
  if (phases > 1) return fmt::format(" +{}", phases - 1);
  const auto package = std::ranges::find(result.imports, phase.name, &trace::PackageImport::package);
  const bool is_repeated = phase.kind == Kind::import && package != result.imports.end() && package->processes > 1 &&
                           phase.name != trace::standard_library;
  return is_repeated ? fmt::format(", {} processes", package->processes) : "";
}

// The largest phases have a row each. The others share one with their kind, or one with all that is left.
std::vector<Row> rows_of(const trace::Result& result) {
  constexpr std::size_t most_single_rows = 11;
  constexpr std::size_t most_rows = 17;
  const double least_s = result.wall_s / 100;
  std::vector<Row> rows;
  for (const auto& [phase, indexes] : parts_of(result)) {
    const bool stands_alone = rows.size() < most_single_rows && phase.seconds >= 2 * least_s;
    auto row =
        std::ranges::find_if(rows, [&](const Row& each) { return each.kind == phase.kind && each.label.empty(); });
    if (stands_alone || row == rows.end()) {
      rows.push_back({.kind = phase.kind,
                      .label = stands_alone ? label_of(phase) : "",
                      .suffix = stands_alone ? suffix_of(phase, indexes.size(), result) : "",
                      .where = phase.where});
      row = std::prev(rows.end());
    }
    row->seconds += phase.seconds;
    row->phases.insert(row->phases.end(), indexes.begin(), indexes.end());
  }
  for (Row& row : rows) {
    if (!row.label.empty()) continue;
    const trace::Phase& largest = result.phases[row.phases.front()];
    const bool is_mostly_one = largest.seconds >= row.seconds / 2;
    row.label = is_mostly_one ? label_of(largest) : describe(*row.kind, "", "");
    if (!is_mostly_one) row.label += fmt::format(": {} smaller", row.phases.size());
    if (is_mostly_one && row.phases.size() > 1) row.suffix = fmt::format(" +{}", row.phases.size() - 1);
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::seconds);
  Row rest{.label = "everything else"};
  while (rows.size() > 1 && (rows.size() >= most_rows || rows.back().seconds < least_s / 2)) {
    rest.seconds += rows.back().seconds;
    rest.phases.insert(rest.phases.end(), rows.back().phases.begin(), rows.back().phases.end());
    rows.pop_back();
  }
  for (Row& row : rows) row.under_way_s = when_under_way(row, result);
  std::ranges::stable_sort(rows, {}, &Row::under_way_s);
  if (!rest.phases.empty()) rows.push_back(rest);
  return rows;
}

// Each cell is a slice of the run, shaded by how much of it went to the row.
std::string bar_of(const Row& row, const trace::Result& result, int cells) {
  const double cell_s = result.wall_s / cells;
  std::vector<double> filled(cells);
  for (const trace::Stretch& stretch : stretches_of(row, result)) {
    const double from = stretch.start_s / cell_s;
    const double to = from + stretch.seconds / cell_s;
    for (int cell = static_cast<int>(from); cell < cells && cell < to; ++cell) {
      filled[cell] += std::min<double>(to, cell + 1) - std::max<double>(from, cell);
    }
  }
  const double faintest = std::min(0.1, *std::ranges::max_element(filled));
  std::string bar;
  for (const double share : filled) bar += share > 0.66 ? "█" : (share > 0.33 ? "▒" : (share >= faintest ? "░" : " "));
  return bar;
}

Colour colour_of(std::optional<Kind> kind) {
  if (!kind || kind == Kind::exit || kind == Kind::interpreter) return Colour::dim;
  if (kind == Kind::program || kind == Kind::gpu_wait) return Colour::green;
  if (kind == Kind::disk || kind == Kind::lock || kind == Kind::wait || kind == Kind::listing) return Colour::red;
  if (kind == Kind::jit || kind == Kind::compiler || kind == Kind::bytecode) return Colour::yellow;
  return is_in_driver(*kind) ? Colour::magenta : Colour::blue;
}

// Cut between characters, at the end that says least.
std::string fitted(std::string_view raw, std::size_t width, bool keep_end) {
  std::string text = printable(raw);
  std::vector<std::size_t> starts;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if ((text[index] & 0xC0) != 0x80) starts.push_back(index);
  }
  if (starts.size() <= width) return text + std::string(keep_end ? 0 : width - starts.size(), ' ');
  return keep_end ? "…" + text.substr(starts[starts.size() - width + 1]) : text.substr(0, starts[width - 1]) + "…";
}

// The end of a path or a function says most, and the start of a wait.
std::string fitted_label(const Row& row, std::size_t width) {
  const std::size_t name_start = row.label.find(": ");
  const bool keeps_end = (row.kind == Kind::program || row.kind == Kind::listing || row.kind == Kind::disk) &&
                         name_start != std::string::npos && name_start + 6 < width;
  if (!keeps_end) return std::string(trim(fitted(row.label, width, false)));
  return row.label.substr(0, name_start + 2) + fitted(row.label.substr(name_start + 2), width - name_start - 2, true);
}

}  // namespace

std::string trace_text(const trace::Result& result, const Terminal& terminal) {
  const int columns = std::clamp(terminal.columns, 60, 140);
  const int label_width = columns * 2 / 5;
  const int where_width = columns / 5;
  const int cells = columns - label_width - where_width - 17;
  std::string text =
      fmt::format("\n{} in {}; {}\n\n", terminal.paint(Colour::bold, seconds_text(result.wall_s)),
                  trim(fitted(shell_join(result.command), columns / 2, false)), printable(trace_ending(result)));
  for (const Row& row : rows_of(result)) {
    const std::string label = fitted_label(row, label_width - row.suffix.size()) + row.suffix;
    text +=
        fmt::format("{} {:>7} {:>3.0f}% |{}|", fitted(label, label_width, false), seconds_text(row.seconds),
                    100 * row.seconds / result.wall_s, terminal.paint(colour_of(row.kind), bar_of(row, result, cells)));
    const std::string where = std::ssize(row.where) > where_width ? trace::file_name_of(row.where) : row.where;
    if (!where.empty()) text += " " + terminal.paint(Colour::dim, fitted(where, where_width, true));
    text += "\n";
  }
  for (const std::string& limit : result.limits) text += "\n" + printable(limit) + "\n";
  if (result.findings.empty() || result.seconds_of(Kind::program) > result.wall_s / 2) {
    text += "\n" + wrapped("The longest parts: " + longest_parts(result) + ".", terminal.columns, "");
  }
  return text + (result.findings.empty() ? "No findings.\n" : "\n" + findings_text(result.findings, terminal));
}

std::string trace_ending(const trace::Result& result) {
  if (result.interrupted) return "interrupted in " + result.unfinished;
  if (WIFSIGNALED(result.wait_status)) {
    return fmt::format("ended by signal {} ({})", WTERMSIG(result.wait_status),
                       ::strsignal(WTERMSIG(result.wait_status)));
  }
  return fmt::format("exit status {}", WEXITSTATUS(result.wait_status));
}

}  // namespace glowplug
