#include "trace/timeline.hpp"

#include <algorithm>

#include "trace/activities.hpp"
#include "trace/kinds.hpp"
#include "trace/moment.hpp"

namespace glowplug::trace {
namespace {

using Choice = Moment::Choice;

// The import that a thread is in, unless it has gone on from there into the driver or a compiler.
const Activity* import_under_way(const ThreadState& thread) {
  for (std::size_t depth = thread.open.size(); depth-- > 0;) {
    const Activity* activity = thread.open[depth];
    if (activity->kind == Kind::import) return activity;
    if (activity->kind != Kind::bytecode && activity->kind != Kind::library) break;
  }
  return nullptr;
}

// A sample stands for a few milliseconds, in which its import may have ended.
PlaceRef place_of(const Choice& choice) {
  const ThreadState& thread = *choice.thread;
  if (thread.work != nullptr && thread.work->thread == other_threads && choice.waiter != nullptr) {
    return choice.waiter->place();
  }
  // Between short sleeps it is never seen awake.
  PlaceRef place = thread.sleep != nullptr || thread.work != nullptr ? thread.place() : thread.last_place;
  return place && place->is_import && thread.kind() == Kind::program ? nullptr : place;
}

std::string_view line_of(const Choice& choice, const Place* place) {
  const ThreadState& thread = *choice.thread;
  const Activity* activity = thread.innermost();
  const bool is_sampled = activity == nullptr || activity->kind != thread.kind();
  if (is_sampled && place != nullptr && place->is_users) return place->where;
  if (activity != nullptr && (!activity->where.empty() || !is_sampled)) return activity->where;
  if (choice.waiter != nullptr) {
    const std::string_view waiters = line_of({choice.waiter}, choice.waiter->place().get());
    if (!waiters.empty()) return waiters;
  }
  return place != nullptr ? std::string_view(place->where) : "";
}

// Every wait ends in the standard library, so the package that called it says more.
const Call* telling_call(const Place* place, Kind kind) {
  if (place == nullptr || place->calls.empty()) return nullptr;
  const auto is_installed = [](const Call& call) {
    return !call.file.starts_with('<') && !is_in_standard_library(call.file);
  };
  const auto installed = std::ranges::find_if(place->calls, is_installed);
  return kind == Kind::wait && installed != place->calls.end() ? &*installed : &place->calls.front();
}

class Ledger {
 public:
  Ledger(int root, const std::map<int, Lifetime>& lifetimes) : root_(root), lifetimes_(lifetimes) {}

  void book(const Choice& choice, double from_s, double to_s) {
    const ThreadState& thread = *choice.thread;
    const Kind kind = thread.kind();
    const double seconds = to_s - from_s;
    const PlaceRef place = place_of(choice);
    const std::string_view where = line_of(choice, place.get());
    const bool is_by_line = kind == Kind::program || kind == Kind::wait;
    const Call* call = is_by_line ? telling_call(place.get(), kind) : nullptr;
    const auto [entry, is_new] =
        indexes_.try_emplace({kind, name_of(choice, call), is_by_line ? where : ""}, timeline_.phases.size());
    const std::size_t index = entry->second;
    if (is_new) {
      timeline_.phases.push_back({.kind = kind, .name = std::get<1>(entry->first), .start_s = from_s});
      if (kind == Kind::wait) timeline_.phases.back().wait = thread.sleep->wait;
    }
    timeline_.phases[index].seconds += seconds;
    if (timeline_.stretches.empty() || timeline_.stretches.back().phase != index) {
      timeline_.stretches.push_back({.start_s = from_s, .phase = index});
    }
    timeline_.stretches.back().seconds = to_s - timeline_.stretches.back().start_s;

    if (!where.empty()) lines_[index][where] += seconds;
    if (call != nullptr) functions_[index][call->qualified] += seconds;
    const std::string_view file = file_of(thread, call);
    if (!file.empty()) files_[index][file] += seconds;
    if (kind == Kind::disk) {
      timeline_.disk_by_file[std::string(file)].seconds += seconds;
      if (thread.sleep->is_page_fault) timeline_.disk_by_file[std::string(file)].page_fault_s += seconds;
    }
    const Activity* import = import_under_way(thread);
    if (import != nullptr) timeline_.seconds_by_package[import->name] += seconds;
    if (kind == Kind::driver_init) book_driver_start(thread.sleep, seconds);
    book_sighting({.phase = index,
                   .pid = thread.pid,
                   .place = place,
                   .waiter = choice.waiter != nullptr ? choice.waiter->place() : nullptr,
                   .package = import != nullptr ? import->name : "",
                   .start_s = from_s},
                  seconds);
  }

  Timeline close() {
    const auto heaviest = [](const Weights& weights) {
      return std::ranges::max_element(weights, {}, &Weights::value_type::second)->first;
    };
    for (const auto& [index, lines] : lines_) timeline_.phases[index].where = heaviest(lines);
    for (const auto& [index, files] : files_) timeline_.phases[index].file = heaviest(files);
    for (const auto& [index, functions] : functions_) timeline_.phases[index].function = heaviest(functions);
    return std::move(timeline_);
  }

 private:
  using Weights = std::map<std::string_view, double>;

  [[nodiscard]] std::string name_of(const Choice& choice, const Call* call) const {
    const ThreadState& thread = *choice.thread;
    const Activity* activity = thread.innermost();
    if (activity != nullptr && activity->kind == thread.kind()) return activity->name;
    const auto process = lifetimes_.find(thread.pid);
    const bool is_other_program = thread.pid != root_ && process != lifetimes_.end() && !process->second.is_python;
    switch (thread.kind()) {
      case Kind::wait: {
        const bool is_in_child = is_other_program || (choice.waiter != nullptr && choice.waiter->pid != thread.pid);
        if (!is_in_child && choice.waiter != nullptr) return thread.sleep->wait.name + ", in another thread";
        const std::string& command = thread.sleep->command;
        return thread.sleep->wait.name +
               (is_in_child && !command.empty() ? ", in child process `" + command + "`" : "");
      }
      case Kind::program:
        return call != nullptr ? call->qualified : (is_other_program ? process->second.name : "");
      case Kind::listing:
        return thread.work->folder;
      case Kind::driver:
        return thread.sleep->file;
      default:
        if (activity == nullptr) return std::string(facts_of(Kind::program).label);
        return activity->name.empty() ? std::string(facts_of(activity->kind).label) : activity->name;
    }
  }

  static std::string_view file_of(const ThreadState& thread, const Call* call) {
    if (call != nullptr) return call->file;
    if (thread.kind() == Kind::listing) return thread.work->folder;
    if (thread.kind() == Kind::disk && !thread.sleep->file.empty()) return thread.sleep->file;
    return thread.innermost() != nullptr ? std::string_view(thread.innermost()->file) : "";
  }

  void book_sighting(Sighting sighting, double seconds) {
    const auto [entry, is_new] = sightings_.try_emplace(
        {sighting.phase, sighting.pid, sighting.place.get(), sighting.waiter.get(), sighting.package},
        timeline_.sightings.size());
    if (is_new) timeline_.sightings.push_back(std::move(sighting));
    timeline_.sightings[entry->second].seconds += seconds;
  }

  void book_driver_start(const Sleep* sleep, double seconds) {
    DriverStart& start = timeline_.driver_start;
    if (sleep == nullptr) {
      start.running_s += seconds;
    } else {
      (sleep->reason == Reason::driver ? start.sleep_by_device[sleep->file] : start.other_sleep_s) += seconds;
    }
  }

  int root_;
  const std::map<int, Lifetime>& lifetimes_;
  Timeline timeline_;
  std::map<std::tuple<Kind, std::string, std::string_view>, std::size_t> indexes_;
  std::map<std::tuple<std::size_t, int, const Place*, const Place*, std::string>, std::size_t> sightings_;
  std::map<std::size_t, Weights> lines_;
  std::map<std::size_t, Weights> files_;
  std::map<std::size_t, Weights> functions_;
};

}  // namespace

Timeline timeline_of(const Recording& recording, const std::map<int, Lifetime>& lifetimes,
                     const std::vector<Activity>& activities) {
  Moment moment(recording, lifetimes);
  Ledger ledger(recording.root, lifetimes);
  double booked_s = 0;
  const auto book_until = [&](double time_s) {
    time_s = std::min(time_s, recording.end_s);
    if (time_s <= booked_s) return;
    ledger.book(moment.waited_for(), booked_s, time_s);
    booked_s = time_s;
  };
  for (const Change& change : changes_in(recording, lifetimes, activities)) {
    book_until(change.time_s);
    moment.apply(change);
  }
  book_until(recording.end_s);
  return ledger.close();
}

}  // namespace glowplug::trace
