#include "trace/analysis.hpp"

#include <gtest/gtest.h>

#include <random>

#include "base/json.hpp"
#include "report/trace_files.hpp"
#include "report/trace_text.hpp"
#include "trace/blocking_call.hpp"
#include "trace/diagnosis.hpp"
#include "trace/processes.hpp"
#include "trace/sleep_reason.hpp"
#include "trace/sockets.hpp"
#include "trace/stall_watch.hpp"

namespace glowplug::trace {
namespace {

constexpr int root = 100;

Entry step(Event event, double start_s, double end_s, const std::string& name, int pid = root, int thread = 0) {
  return {event, pid, thread != 0 ? thread : pid, start_s, end_s, name};
}

Recording ten_seconds(std::vector<Entry> entries, std::vector<Sleep> sleeps = {}) {
  return {root, "/bin/app", 10, std::move(entries), std::move(sleeps)};
}

Cause cause_of(const std::string& call, const std::string& function, const std::string& file, bool is_deep = false) {
  const auto answer = [&](std::uint64_t) { return file; };
  return cause_of_sleep({is_deep, call, function, answer, answer});
}

}  // namespace

TEST(TraceAnalysis, ALoopThatPollsIsStillWaitingBetweenItsPauses) {
  const auto kind_at = [](double interrupted_at_s, bool is_polling) {
    Result result{.wall_s = 10};
    result.phases = {{.kind = Kind::wait}, {.kind = Kind::program}};
    result.phases[0].wait.is_polling = is_polling;
    result.stretches = {{0, 3, 0}, {3, 7, 1}};
    result.interrupted = true;
    result.interrupted_at_s = interrupted_at_s;
    return unfinished_phase(result)->kind;
  };
  EXPECT_EQ(kind_at(2, true), Kind::wait);
  EXPECT_EQ(kind_at(3.01, true), Kind::wait);
  EXPECT_EQ(kind_at(4, true), Kind::program);
  EXPECT_EQ(kind_at(3.01, false), Kind::program);
}

// Even a log that a program has scribbled on.
TEST(TraceAnalysis, AnyRecordingIsCoveredExactlyOnceAndCanBeShown) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const Strings names{"", "torch.nn", "/usr/bin/gcc", "cuInit", "</script>\xff\x1b", "/lib/python3.8/os.py"};
  for (int round = 0; round < 60; ++round) {
    Recording recording = ten_seconds({});
    for (int count = below(60); count > 0; --count) {
      const double start_s = below(100) / 10.0;
      const double end_s = std::min(10.0, start_s + below(30) / 10.0);
      const int pid = root + below(3);
      recording.entries.push_back({static_cast<Event>(below(static_cast<int>(Event::library_loaded) + 1)), pid,
                                   pid + 10 * below(2), start_s, end_s, names[below(6)], names[below(6)],
                                   names[below(6)], root - 1 + below(4), below(8) == 0});
      const int thread = pid + 10 * below(2);
      const PlaceRef place =
          below(2) == 0 ? nullptr
                        : std::make_shared<Place>(Place{
                              names[below(6)], below(2) == 0, below(2) == 0, {{"torch.nn.init.f", names[below(6)]}}});
      const Wait wait{static_cast<Awaited>(below(static_cast<int>(Awaited::lookup) + 1)), names[below(6)]};
      if (below(2) == 0)
        recording.sleeps.push_back(
            {pid, thread, start_s, end_s, static_cast<Reason>(below(3)), "", false, wait, place});
      if (below(2) == 0) recording.work.push_back({pid, thread, start_s, end_s, place, names[below(2)]});
      if (below(20) == 0) recording.process_ends[pid] = end_s;
    }
    Result result = analyse(recording);
    double reached_s = 0;
    for (const Stretch& stretch : result.stretches) {
      ASSERT_NEAR(stretch.start_s, reached_s, 1e-9);
      reached_s += stretch.seconds;
    }
    double total_s = 0;
    for (const Phase& phase : result.phases) total_s += phase.seconds;
    ASSERT_NEAR(reached_s, 10, 1e-9);
    ASSERT_NEAR(total_s, 10, 1e-9);
    result.findings = diagnose(result, {});
    ASSERT_FALSE(contains(trace_text(result, {}), "\x1b"));
    ASSERT_EQ(Json::parse(trace_json(result))["phases"].size(), result.phases.size());
  }
}

TEST(TraceAnalysis, TheDiskIsTakenOutOfTheCallThatWaitedForIt) {
  const Result result = analyse(ten_seconds(
      {step(Event::driver_init, 1, 9, "cuInit")},
      {{root, root, 2, 5, Reason::disk, "/nfs/libcuda.so"}, {root, root, 5, 8, Reason::driver, "/dev/nvidia0"}}));
  EXPECT_DOUBLE_EQ(result.seconds_of(Kind::disk), 3);
  EXPECT_DOUBLE_EQ(result.seconds_of(Kind::driver_init), 5);
  EXPECT_EQ(result.slow_files.at(0).path, "/nfs/libcuda.so");
  EXPECT_PRED2(contains, diagnose(result, {}).at(0).evidence, "It spent 3.0 s asleep on /dev/nvidia0, 2.0 s running.");
}

TEST(TraceAnalysis, AChildCountsOnlyWhileItsParentSleeps) {
  Entry forked = step(Event::forked, 1, 1, "", root + 1);
  forked.status = root;
  const Result result =
      analyse(ten_seconds({forked, step(Event::jit, 2, 8, "", root + 1)}, {{root, root, 6, 10, Reason::other}}));
  EXPECT_DOUBLE_EQ(result.seconds_of(Kind::jit), 2);
}

TEST(TraceAnalysis, CompilersAreKnownByTheirNames) {
  for (const char* name : {"nvcc", "g++-12", "x86_64-conda-linux-gnu-c++", "clang-14.0"})
    EXPECT_TRUE(is_compiler(name));
  for (const char* name : {"", "python3", "train-cc", "clang-tidy", "12"}) EXPECT_FALSE(is_compiler(name)) << name;
}

TEST(TraceDiagnosis, ASlowDriverIsBlamedOnPersistenceOnlyWhenThatIsOff) {
  const Result result = analyse(ten_seconds({step(Event::driver_init, 1, 9, "cuInit")}));
  EXPECT_EQ(diagnose(result, {.is_persistent = false}).at(0).id, "no-persistence");
  EXPECT_EQ(diagnose(result, {.is_persistent = true}).at(0).id, "slow-driver");
  EXPECT_EQ(diagnose(result, {}).at(0).seconds, 8);
}

TEST(TraceDiagnosis, FindingsAreRankedBySeconds) {
  const Result result = analyse(ten_seconds({step(Event::jit, 0, 1, ""), step(Event::driver_init, 1, 4, "cuInit")},
                                            {{root, root, 4, 10, Reason::disk}}));
  Strings ids;
  for (const Finding& finding : diagnose(result, {.environment = Environment({"CUDA_FORCE_PTX_JIT=1"})})) {
    ids.push_back(finding.id);
  }
  EXPECT_EQ(ids, (Strings{"slow-filesystem", "slow-driver", "forced-jit"}));
}

TEST(TraceDiagnosis, ASearchIsTimedPlansAfterAskingForMemory) {
  std::vector<Entry> calls;
  const auto run_plan = [&](double start_s) {
    calls.push_back(step(Event::library_setup, start_s, start_s + 0.05, "cudnnBackendExecute"));
    calls.push_back(step(Event::library_setup, start_s + 0.01, start_s + 0.04, "cudnnBackendExecute"));  // in a part
  };
  for (int plan = 0; plan < 12; ++plan) {
    const double start_s = 2 + plan * 0.5;
    run_plan(start_s);
    run_plan(start_s + 0.1);
    calls.push_back(step(Event::gpu_wait, start_s + 0.25, start_s + 0.5, "cuEventSynchronize"));
  }
  calls.push_back(step(Event::driver, 8, 8.5, "cuMemFree"));
  run_plan(8.5);
  calls.push_back(step(Event::driver, 9, 10, "cuMemFree"));
  EXPECT_TRUE(diagnose(analyse(ten_seconds(calls)), {}).empty());
  calls.push_back(step(Event::driver, 1, 1.1, "cuMemGetInfo"));
  const Findings findings = diagnose(analyse(ten_seconds(calls)), {});
  EXPECT_EQ(findings.at(0).id, "cudnn-search");
  EXPECT_NEAR(*findings.at(0).seconds, 7.5, 1e-9);
}

TEST(TraceSleeps, AreToldApartByTheCallAndItsFile) {
  const std::string arguments = " 0x3 0x1 0x0 0x0 0x0 0x0 0x7ffd 0x7f00";
  EXPECT_EQ(cause_of("257" + arguments, "0", "/home/lib.py").reason, Reason::disk);
  EXPECT_EQ(cause_of("16" + arguments, "0", "/dev/nvidiactl", true).reason, Reason::driver);
  EXPECT_EQ(cause_of("-1 0x7ffd 0x7f00", "0", "", true).reason, Reason::disk);
  EXPECT_EQ(cause_of("", "rpc_wait_bit_killable", "").reason, Reason::disk);
  EXPECT_EQ(cause_of("-1 0x7ffd 0x7f00", "lock_mm_and_find_vma", "", true).reason, Reason::other);
  EXPECT_EQ(cause_of("0" + arguments, "pipe_read", "/tmp/queue").reason, Reason::other);
  for (const char* file : {"socket:[7]", "/dev/pts/0", ""}) {
    EXPECT_EQ(cause_of("0" + arguments, "0", file).reason, Reason::other) << file;
  }
}

TEST(TraceSleeps, APollIsForItsDescriptorsOrElseATimer) {
  const auto memory = [](std::uint64_t, std::size_t count) {
    return std::string("\x28\0\0\0\1\0\0\0", std::min<std::size_t>(count, 8));
  };
  EXPECT_EQ(blocking_call("7 0x1000 0x1 0x64 0x0 0x0 0x0 0x7ffd 0x7f00", memory).numbers, std::vector{40});
  EXPECT_EQ(blocking_call("23 0x6 0x1000 0x0 0x0 0x0 0x0 0x7ffd 0x7f00", memory).numbers, (std::vector{3, 5}));
  EXPECT_EQ(blocking_call("23 0x0 0x0 0x0 0x0 0x2000 0x0 0x7ffd 0x7f00", memory).kind, BlockingCall::Kind::timer);
  EXPECT_EQ(blocking_call("running", memory).kind, BlockingCall::Kind::unknown);
}

TEST(TraceSleeps, APeerIsFoundByItsSocketsInode) {
  const std::string table =
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
      "   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 77 1\n"
      "   1: 0000000000000000FFFF00000100007F:9C40 0000000000000000FFFF00000500000A:01BB 02 00000000:00000000 "
      "00:00000000 00000000  1000        0 1000 1\n";
  EXPECT_EQ(internet_socket_in(table, "77")->own_port, 8080);
  EXPECT_EQ(endpoint_text(internet_socket_in(table, "1000")->peer, internet_socket_in(table, "1000")->peer_port),
            "10.0.0.5:443");
  EXPECT_FALSE(internet_socket_in(table, "0"));
}

TEST(TraceStalls, AreToldEverMoreRarelyAndWorkIsNoStall) {
  const auto lines_in_an_hour = [](Kind kind, Awaited on = Awaited::unknown) {
    StallWatch watch;
    int lines = 0;
    for (int tick = 1; tick < 36'000; tick += 5) {
      lines += watch.glance(tick / 10.0, {.kind = kind, .start_s = tick / 10.0, .wait = {on}}).has_value() ? 1 : 0;
    }
    return lines;
  };
  EXPECT_EQ(lines_in_an_hour(Kind::jit), 9);
  EXPECT_EQ(lines_in_an_hour(Kind::wait, Awaited::lock), 9);
  for (const Awaited on : {Awaited::input, Awaited::thread}) EXPECT_EQ(lines_in_an_hour(Kind::wait, on), 0);
  for (const Kind kind : {Kind::program, Kind::driver, Kind::gpu_wait}) EXPECT_EQ(lines_in_an_hour(kind), 0);
}

}  // namespace glowplug::trace
