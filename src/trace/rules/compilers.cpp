// Compilers that ran, and whether the next start will run them again.
#include <fmt/format.h>

#include <algorithm>

#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

bool is_extension(const Phase& phase) {
  return phase.kind == Kind::compiler && phase.name.starts_with(probe::extension_compiler);
}

// Numba saves a function right after compiling it, if it does at all.
std::vector<const Activity*> unsaved_by_numba(const Result& result) {
  std::vector<const Activity*> unsaved;
  const Activity* outer = nullptr;
  for (const Activity& each : result.activities) {
    const bool is_inside = outer != nullptr && outer->thread == each.thread && each.start_s < outer->end_s();
    if (each.kind != Kind::compiler || each.name != "Numba" || is_inside) continue;
    outer = &each;
    const bool was_saved = std::ranges::any_of(result.marked_calls, [&](const MarkedCall& call) {
      return call.name == probe::saving_numba_code && call.pid == each.pid &&
             std::abs(call.time_s - each.end_s()) < 0.05;
    });
    if (!was_saved && each.end_s() < result.wall_s - 0.01) unsaved.push_back(&each);
  }
  return unsaved;
}

}  // namespace

Verdict numba_keeps_nothing(const Result& result, const Surroundings& /*around*/) {
  std::vector<const Activity*> unsaved = unsaved_by_numba(result);
  double seconds = 0;
  for (const Activity* each : unsaved) seconds += each->seconds;
  double booked_s = 0;
  for (const Phase& phase : result.phases)
    booked_s += phase.kind == Kind::compiler && phase.name == "Numba" ? phase.seconds : 0;
  seconds = std::min(seconds, booked_s);
  if (seconds < 2 * noticeable_s) return std::nullopt;
  const std::string& where = (*std::ranges::max_element(unsaved, {}, &Activity::seconds))->where;
  return Finding{
      "compile-cache", Severity::warning,
      fmt::format("Numba compiled {} for {:.1f} s{} and kept nothing, so every start does.",
                  counted(unsaved.size(), "function"), seconds, where.empty() ? "" : " (" + where + ")"),
      advice("Add cache=True to each one's decorator, as in @numba.njit(cache=True). No variable can do that."),
      seconds};
}

Verdict extension_built(const Result& result, const Surroundings& around) {
  std::vector<Phase> built = heaviest(result, Kind::compiler, result.phases.size());
  std::erase_if(built, std::not_fn(is_extension));
  double seconds = 0;
  for (const Phase& phase : built) seconds += phase.seconds;
  if (seconds < 2 * noticeable_s) return std::nullopt;
  const CachePlace& place = around.extension_folder;
  const std::string evidence = fmt::format("The C++ compiler built {}, in {}.", listed(built), built.front().file);
  if (const std::string loss = how_it_is_lost(place); !loss.empty()) {
    return Finding{"compile-cache", Severity::warning,
                   evidence + " That folder " + loss + ", so every start builds again.",
                   keep_cache(around, "TORCH_EXTENSIONS_DIR", "torch_extensions") +
                       advice("A build_directory that the program gives to load() comes first, and must last too."),
                   seconds};
  }
  return Finding{"compile-cache", Severity::note, evidence + " The build is kept there.",
                 advice("If the next start builds again, its sources or flags have changed, or the folder was lost:") +
                     advice("keep TORCH_EXTENSIONS_DIR in a place that lasts."),
                 seconds};
}

Verdict compile_cache(const Result& result, const Surroundings& around) {
  std::vector<Phase> others = heaviest(result, Kind::compiler, result.phases.size());
  const bool is_numba_explained = numba_keeps_nothing(result, around).has_value();
  std::erase_if(
      others, [&](const Phase& phase) { return is_extension(phase) || (phase.name == "Numba" && is_numba_explained); });
  double seconds = 0;
  for (const Phase& phase : others) seconds += phase.seconds;
  if (seconds < 1) return std::nullopt;
  others.resize(std::min<std::size_t>(others.size(), 3));
  return Finding{"compile-cache", Severity::note, "Compilers ran: " + listed(others) + ".",
                 advice("If a second run compiles as much, a cache is off or gets lost.") +
                     ask_the_doctor(result, around, "To find which:"),
                 seconds};
}

}  // namespace glowplug::trace
