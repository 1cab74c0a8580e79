#include "report/trace_files.hpp"

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "base/process.hpp"
#include "report/findings.hpp"
#include "report/trace_text.hpp"
#include "trace/kinds.hpp"
#include "trace/processes.hpp"
#include "trace/summary.hpp"

extern "C" const char glowplug_trace_page[], glowplug_trace_page_end[];

namespace glowplug {
namespace {

// Whole nanoseconds, so that the text stays short and sums stay true.
double rounded(double seconds) {
  return std::round(seconds * 1e9) / 1e9;
}

std::string compact(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json summary_of(const trace::Result& result) {
  Json document = json_document();
  document["command"] = result.command;
  document["wall_s"] = rounded(result.wall_s);
  document["exit"] = result.is_still_running ? Json() : Json(shell_status(result.wait_status));
  document["interrupted_in"] = or_null(result.unfinished);
  Json& phases = document["phases"] = Json::array();
  for (const trace::Phase& phase : result.phases) {
    const trace::KindFacts& kind = facts_of(phase.kind);
    phases.push_back({{"kind", kind.id},
                      {"name", phase.name.empty() ? kind.label : phase.name},
                      {"seconds", rounded(phase.seconds)},
                      {"start_s", rounded(phase.start_s)},
                      {"where", or_null(phase.where)},
                      {"file", or_null(phase.file)},
                      {"function", or_null(phase.function)}});
  }
  document["longest_parts"] = longest_parts(result);
  document["findings"] = findings_json(result.findings);
  document["limits"] = result.limits;
  return document;
}

// The length below which items are left out, so that at most `count` remain.
template <typename Item>
double shortest_shown(const std::vector<Item>& items, std::size_t count) {
  if (items.size() <= count) return 0;
  std::vector<double> lengths;
  lengths.reserve(items.size());
  for (const Item& item : items) lengths.push_back(item.seconds);
  std::ranges::nth_element(lengths, lengths.begin() + count, std::greater());
  return lengths[count];
}

}  // namespace

std::string trace_json(const trace::Result& result) {
  Json document = summary_of(result);
  Json& imports = document["imports"] = Json::array();
  for (const trace::PackageImport& each : result.imports) {
    imports.push_back({{"package", each.package},
                       {"seconds", rounded(each.seconds)},
                       {"processes", each.processes},
                       {"modules", each.modules},
                       {"compiled_modules", each.compiled_modules},
                       {"file", or_null(each.file)},
                       {"where", or_null(each.where)}});
  }
  Json& folders = document["large_folders"] = Json::array();
  for (const auto& [path, folder] : result.large_folders) {
    folders.push_back({{"path", path}, {"entries", folder.entries}, {"listings", folder.listings}});
  }
  document["libraries"] = result.libraries;
  Json& errors = document["driver_errors"] = Json::array();
  for (const trace::DriverError& each : result.driver_errors) {
    errors.push_back({{"call", each.call}, {"code", each.code}, {"library", or_null(each.library)}});
  }
  return json_text(document);
}

std::string trace_perfetto(const trace::Result& result) {
  std::string text = R"({"schema":1,"displayTimeUnit":"ms","traceEvents":[)";
  const auto add = [&](const Json& event) { text += (text.back() == '[' ? "\n" : ",\n") + compact(event); };
  const auto add_process = [&](int pid, const std::string& name) {
    add({{"ph", "M"}, {"name", "process_name"}, {"pid", pid}, {"tid", pid}, {"args", {{"name", name}}}});
  };
  // In whole microseconds: with fractions, a viewer's rounding can push a slice past its parent's end.
  const auto add_slice = [&](const trace::Activity& slice, const std::string& name) {
    const auto start = std::llround(slice.start_s * 1e6);
    add({{"ph", "X"},
         {"name", name},
         {"cat", facts_of(slice.kind).id},
         {"pid", slice.pid},
         {"tid", slice.thread},
         {"ts", start},
         {"dur", std::llround(slice.end_s() * 1e6) - start},
         {"args", {{"phase", describe(slice.kind, slice.name, "")}, {"where", slice.where}, {"file", slice.file}}}});
  };
  add_process(0, "where the time went");
  add({{"ph", "M"}, {"name", "thread_name"}, {"pid", 0}, {"tid", 0}, {"args", {{"name", "phases"}}}});
  for (const trace::Stretch& stretch : result.stretches) {
    const trace::Phase& phase = result.phases[stretch.phase];
    add_slice({.kind = phase.kind, .name = phase.name, .start_s = stretch.start_s, .seconds = stretch.seconds},
              describe(phase.kind, phase.name, ""));
  }
  for (const trace::Process& process : result.processes) add_process(process.pid, process.name);
  for (const trace::Activity& each : result.activities) {
    add_slice(each, each.detail.empty() ? describe(each.kind, each.name, "") : trace::file_name_of(each.detail));
  }
  return text + "\n]}\n";
}

std::string trace_html(const trace::Result& result) {
  constexpr std::size_t most_drawn = 40'000;
  Json data = summary_of(result);
  data["command"] = shell_join(result.command);
  data["ending"] = trace_ending(result);
  for (const trace::KindFacts& kind : trace::all_kinds()) data["labels"][kind.id] = kind.label;
  for (const trace::Process& process : result.processes) data["processes"].push_back({process.pid, process.name});
  Json stretches = Json::array();
  const double shortest_stretch = shortest_shown(result.stretches, most_drawn);
  for (const trace::Stretch& each : result.stretches) {
    if (each.seconds > shortest_stretch)
      stretches.push_back({rounded(each.start_s), rounded(each.seconds), each.phase});
  }
  Json activities = Json::array();
  const double shortest_activity = shortest_shown(result.activities, most_drawn);
  for (const trace::Activity& each : result.activities) {
    if (each.seconds <= shortest_activity) continue;
    activities.push_back({rounded(each.start_s), rounded(each.seconds), each.pid, each.thread, each.depth,
                          facts_of(each.kind).id, each.name, each.detail, each.where});
  }
  data["stretches"] = std::move(stretches);
  data["activities"] = std::move(activities);

  std::string page(glowplug_trace_page, glowplug_trace_page_end);
  constexpr std::string_view slot = "TRACE_DATA";
  // With no "<" left, nothing in the data can end the element that holds it.
  return page.replace(page.find(slot), slot.size(), join(split(compact(data), '<'), "\\u003c"));
}

}  // namespace glowplug
