#include <gtest/gtest.h>

#include <csignal>

#include "run/holdings.hpp"
#include "run/keeper/judgement.hpp"
#include "run/keeper/plan.hpp"
#include "run/signal_relay.hpp"

namespace glowplug {
namespace {

using Signals = std::vector<SignalRelay::Signal>;

Instant at(double milliseconds) {
  return Instant(Seconds(milliseconds / 1000));
}

TEST(SignalRelay, OneThatTheWitnessMissesIsForTheClientAlone) {
  SignalRelay relay;
  relay.client_got(SIGTERM, at(0));
  EXPECT_EQ(relay.take_decided(at(19)), Signals());
  EXPECT_EQ(relay.take_decided(at(21)), (Signals{{SIGTERM, false}}));
}

TEST(SignalRelay, OneSightingCoversSignalsThatMerged) {
  SignalRelay relay;
  relay.client_got(SIGHUP, at(0));
  relay.client_got(SIGHUP, at(1));
  relay.witness_got(SIGHUP, at(2));
  EXPECT_EQ(relay.take_decided(at(2)), (Signals{{SIGHUP, true}}));
  relay.client_got(SIGHUP, at(500));
  EXPECT_EQ(relay.take_decided(at(521)), (Signals{{SIGHUP, false}}));
}

TEST(SignalRelay, ContinuingCancelsAStopThatIsStillWaiting) {
  SignalRelay relay;
  relay.client_got(SIGTSTP, at(0));
  relay.witness_got(SIGCONT, at(1));
  relay.client_got(SIGCONT, at(1));
  EXPECT_EQ(relay.take_decided(at(99)), (Signals{{SIGCONT, true}}));
}

struct Change {
  const char* before;
  const char* after;
  Strings new_arguments;
  Level expected;
};

TEST(Judgement, AnEditOrNewArgumentsCostOnlyWhatTheyPutInDoubt) {
  const Change changes[] = {
      {"import torch\nx = 1", "import torch\nx = 2", {}, Level::rehearsed},
      {"import torch", "import json, torch\n# os.environ['A'] = '1'\ns = 'os.fork()'", {}, Level::rehearsed},
      {"import torch", "import torch\nprint(os.environ['OMP_NUM_THREADS'] == '1')", {}, Level::rehearsed},
      {"import torch, json", "import torch", {}, Level::plain},
      {"import a\nimport b", "import a\na.use('x')\nimport b", {}, Level::plain},
      {"", "os.environ [ 'OMP_NUM_THREADS' ] = '1'", {}, Level::plain},
      {"", "os.environ.update(\n  settings)", {}, Level::plain},
      {"", "os.environ.setdefault(\"CUDA_LAUNCH_BLOCKING\", '1')", {}, Level::fork},
      {"", "os.environ['WANDB_MODE'] = mode", {}, Level::rehearsed},
      {"os.environ['OMP_NUM_THREADS'] = '1'", "os.environ['OMP_NUM_THREADS'] = '1'\nx = 2", {"a"}, Level::rehearsed},
      {"os.environ['OMP_NUM_THREADS'] = n", "os.environ['OMP_NUM_THREADS'] = n", {"a"}, Level::plain},
      {"if a:\n  os.environ['OMP_NUM_THREADS'] = '1'",
       "if a:\n  os.environ['OMP_NUM_THREADS'] = '1'",
       {"a"},
       Level::plain},
      {"", "sys.path.insert(0, 'x')", {}, Level::plain},
      {"", "with Pool(2) as pool: pass", {}, Level::fork},
      {"", "torch.backends.cudnn.benchmark = True", {}, Level::fork},
  };
  for (const Change& change : changes) {
    const Profile profile{.sources = {{"/no/main.py", scan_source(change.before)}}};
    const Request first{.python = {{.argv = {"main.py"}}}};
    Request second = first;
    second.python.argv.insert(second.python.argv.end(), change.new_arguments.begin(), change.new_arguments.end());
    const Ceiling ceiling = judge_changes(profile, {{"/no/main.py", scan_source(change.after)}},
                                          {.variables = {"OMP_NUM_THREADS"}}, first, second);
    EXPECT_EQ(name_of(ceiling.level), name_of(change.expected)) << change.after << ": " << ceiling.why;
  }
}

TEST(Plan, ProgramsInDifferentFoldersShareAndThoseWithOtherValuesDoNot) {
  const auto identity = [](const char* folder, const char* variable) {
    Message journal;
    journal.add("setenv", variable).add("new_path", "").add("path", folder).add("import", "a").add("setenv", folder);
    return Plan::from_journal(journal, {}).identity();
  };
  EXPECT_EQ(identity("/one", "A=1"), identity("/two", "A=1"));
  EXPECT_NE(identity("/one", "A=1"), identity("/one", "A=2"));
}

TEST(Plan, ALessonEndsItAndALeftOutImportIsReplaced) {
  Plan plan = Plan::from_journal(Message().add_all("import", Strings{"a", "b", "c", "d"}), {{"c", "why"}});
  plan.leave_out("a", {"a"}, {"x", "y"});
  EXPECT_EQ(plan.imports(), (Strings{"x", "y", "b"}));
}

TEST(Holdings, TheLeastRecentlyUsedMakeWay) {
  const std::vector<Holding> held{{.pid = 1, .memory_mib = 600, .idle_s = 9},
                                  {.pid = 2, .memory_mib = 600, .idle_s = 1},
                                  {.is_spare = true, .pid = 3, .idle_s = 5, .gpus = {"a"}},
                                  {.is_spare = true, .pid = 4, .idle_s = 2, .gpus = {"a"}},
                                  {.is_spare = true, .pid = 5, .idle_s = 7, .gpus = {"b"}}};
  EXPECT_EQ(surplus(held, 4, 9000), (std::vector<pid_t>{3}));
  EXPECT_EQ(surplus(held, 4, 1000), (std::vector<pid_t>{3, 1}));
}

TEST(PythonCommand, OptionsAreReadAsPythonReadsThem) {
  const auto parse = [](const Strings& command) { return parse_python_arguments("/bin/python", command, {}).python; };
  const auto python = parse({"python", "-uBWerror", "-X", "utf8", "-mtool", "-c", "x"});
  ASSERT_TRUE(python);
  EXPECT_EQ(python->flags, (Strings{"-u", "-B", "-W", "error", "-X", "utf8"}));
  EXPECT_EQ(python->target, "tool");
  EXPECT_EQ(python->argv, (Strings{"-m", "-c", "x"}));
  for (const Strings& command : {Strings{"python"}, {"python", "-c"}, {"python", "-vc", "1"}, {"python", "--help"}}) {
    EXPECT_FALSE(parse(command)) << join(command, " ");
  }
}

}  // namespace
}  // namespace glowplug
