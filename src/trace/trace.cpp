#include "trace/trace.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "trace/analysis.hpp"
#include "trace/diagnosis.hpp"
#include "trace/kinds.hpp"
#include "trace/native_lines.hpp"
#include "trace/preload.hpp"
#include "trace/sampler.hpp"
#include "trace/stall_watch.hpp"
#include "trace/traced_child.hpp"

namespace glowplug::trace {
namespace {

// Looks become rarer as the run gets longer and among many processes, which bounds their cost and their memory.
Seconds pause_after_look(double now_s, double look_s) {
  const double in_a_start_s = std::clamp(now_s / 250, 0.002, 0.008);
  return Seconds(std::min(0.25, std::max({in_a_start_s, now_s / 20'000, std::min(0.02, 8 * look_s)})));
}

class Session {
 public:
  Session(const Options& options, std::string program, SharedLog& log, TracedChild& child)
      : options_(options), program_(std::move(program)), log_(log), child_(child), sampler_(log, child.pid()) {}

  Result run() {
    const Ending ending = watch();
    const double end_s = log_.clock();
    child_.check_start();
    Recording recording = recording_of(log_.all_entries(end_s), end_s, false);
    const bool may_go_on = ending == Ending::grace_over && options_.on_result && !is_stuck();
    if (!may_go_on) child_.end(living_processes(), ending == Ending::limit);
    Result result = result_of(std::move(recording));
    if (options_.on_result) options_.on_result(result);
    if (!child_.wait_status()) {
      if (options_.on_stall) options_.on_stall("the program is still running; another Ctrl-C ends it");
      while (!child_.wait_status() && !child_.wait(Seconds(1))) {
      }
      child_.end(living_processes(), false);
    }
    result.wait_status = *child_.wait_status();
    return result;
  }

 private:
  enum class Ending { exited, limit, grace_over, asked_twice };

  Ending watch() {
    constexpr double grace_s = 2;
    // `timeout` signals us and then our group, which is one request.
    constexpr double same_request_s = 0.1;
    double next_glance_s = StallWatch::glance_interval_s;
    while (true) {
      const double before_s = log_.clock();
      std::set<ThreadId> threads = log_.active_threads(sampler_.process_ends());
      threads.emplace(child_.pid(), child_.pid());
      sampler_.look_at(threads);
      const double now_s = log_.clock();
      if (options_.on_stall && now_s >= next_glance_s) {
        if (const auto news = stalls_.glance(now_s, doing_now())) options_.on_stall(*news);
        next_glance_s = now_s + StallWatch::glance_interval_s;
      }
      if (interrupted_s_ && now_s > *interrupted_s_ + grace_s) return Ending::grace_over;
      if (options_.limit && now_s > options_.limit->count()) {
        interrupted_s_ = interrupted_s_.value_or(now_s);
        return Ending::limit;
      }
      if (child_.wait(pause_after_look(now_s, now_s - before_s))) {
        if (interrupted_s_ && log_.clock() > *interrupted_s_ + same_request_s) return Ending::asked_twice;
        // The program has had the signal too, so the last look is the one that saw what it was doing.
        interrupted_s_ = interrupted_s_.value_or(before_s);
      }
      if (child_.wait_status()) return Ending::exited;
    }
  }

  Recording recording_of(std::vector<Entry> entries, double end_s, bool only_current) {
    Recording recording{child_.pid(), program_, end_s, std::move(entries)};
    sampler_.fill_in(recording, only_current);
    return recording;
  }

  // With `start_s` the beginning of the current stretch.
  Phase doing_now() {
    const double now_s = log_.clock();
    Recording recording = recording_of(log_.current_entries(now_s), now_s, true);
    for (Entry& entry : recording.entries) entry.where = is_unresolved(entry.where) ? "" : entry.where;
    const Result result = analyse(recording);
    Phase doing = result.phases[result.stretches.back().phase];
    doing.start_s = result.stretches.back().start_s;
    return doing;
  }

  // In one call since before the signal, which it therefore cannot have seen.
  bool is_stuck() {
    const Phase doing = doing_now();
    return (is_in_driver(doing.kind) || doing.kind == Kind::disk) && doing.start_s <= *interrupted_s_;
  }

  [[nodiscard]] std::set<int> living_processes() {
    std::set<int> pids;
    for (const auto& [pid, thread] : log_.active_threads(sampler_.process_ends())) pids.insert(pid);
    return pids;
  }

  [[nodiscard]] Result result_of(Recording recording) const {
    resolve_native_lines(recording.entries, options_.environment);
    Result result = analyse(recording);
    result.command = options_.command;
    result.is_still_running = !child_.wait_status();
    result.wait_status = child_.wait_status().value_or(0);
    result.interrupted = interrupted_s_.has_value();
    result.interrupted_at_s = interrupted_s_.value_or(0);
    if (const Phase* last = unfinished_phase(result)) {
      result.unfinished = describe(*last);
    }
    if (!options_.loads_probe)
      result.limits = {"A prepared run takes no probe, so only its waits were seen. For the rest, trace it bare."};
    if (log_.is_full()) result.limits.emplace_back("The log filled up; what came after counts as the program.");
    if (!sampler_.can_tell_reasons()) {
      result.limits.emplace_back("This kernel does not say what a thread waits for, so disk waits are not set apart.");
    }
    Surroundings around = surroundings_of(result, options_.environment);
    around.is_for_doctor = options_.is_for_doctor;
    if (options_.left_out_by_run && !result.interrupted && result.seconds_of(Kind::import) >= heavy_import_s) {
      around.left_out_by_run = options_.left_out_by_run(options_.command);
    }
    if (!around.host_name.empty()) result.private_texts[around.host_name] = "HOST";
    if (!around.host_address.empty() && !around.host_address.starts_with("127."))
      result.private_texts[around.host_address] = "ADDRESS";
    result.findings = diagnose(result, around);
    return result;
  }

  const Options& options_;
  std::string program_;
  SharedLog& log_;
  TracedChild& child_;
  Sampler sampler_;
  StallWatch stalls_;
  std::optional<double> interrupted_s_;
};

}  // namespace

Result trace_command(const Options& options) {
  const std::string program = find_program(options.command.front(), options.environment);
  Environment environment = options.environment;
  const Fd probe = options.loads_probe ? add_recording_probe(environment) : Fd();
  SharedLog log;
  if (options.loads_probe) log.announce_in(environment);
  log.start_clock();
  TracedChild child(program, options.command, environment, options.output_to_stderr);
  return Session(options, program, log, child).run();
}

}  // namespace glowplug::trace
