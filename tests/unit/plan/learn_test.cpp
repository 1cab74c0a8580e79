#include "plan/learn.hpp"

#include <gtest/gtest.h>

#include "plan/outcome.hpp"

namespace glowplug {
namespace {

using protocol::Decided;
using protocol::GuardFailed;
using protocol::Import;
using protocol::ImportTook;
using protocol::SetVariable;

std::string identity(const Events& start) {
  return identity_of(plan_from(start, {}, {}));
}

TEST(Learn, ProgramsShareASnapshotUnlessAnImportCouldTellThemApart) {
  const Events base{SetVariable{"OMP_NUM_THREADS", "2"}, Import{"torch"}};
  const std::pair<Events, bool> rows[] = {
      {{protocol::SetSearchPath{{"/elsewhere"}}, base[0], base[1]}, true},
      {{base[0], base[1], SetVariable{"SET_AFTERWARDS", "1"}}, true},
      {{base[0], base[1], Import{"torch.nn", 1}}, true},
      {{SetVariable{"OMP_NUM_THREADS", "4"}, base[1]}, false},
      {{base[1], base[0]}, false},
      {{base[0], base[1], Import{"numpy"}}, false},
  };
  for (const auto& [start, shares] : rows) EXPECT_EQ(identity(start) == identity(base), shares) << start.size();
}

TEST(Learn, ASecretLeavesNoMarkOnAName) {
  EXPECT_EQ(identity({SetVariable{"HF_TOKEN", "first"}, Import{"a"}}),
            identity({SetVariable{"HF_TOKEN", "second"}, Import{"a"}}));
}

TEST(Learn, ALessonLastsOnlyAsLongAsItsCause) {
  const auto run_with = [](const char* value, bool fails) {
    Events journal{Decided{Level::fork}, SetVariable{"OMP_NUM_THREADS", value}};
    if (fails) journal.emplace_back(GuardFailed{{ReasonId::variable_changed, "OMP_NUM_THREADS", "torch"}});
    return journal;
  };
  struct Row {
    const char* value;
    bool fails;
    Strings left_out;
  };
  std::vector<protocol::Lesson> lessons;
  for (const Row& row :
       {Row{"1", true, {}}, {"2", true, {}}, {"3", true, {"torch"}}, {"4", false, {"torch"}}, {"4", false, {}}}) {
    learn_lessons(lessons, run_with(row.value, row.fails), {}, false);
    EXPECT_EQ(given_up(lessons), row.left_out) << row.value;
  }
}

TEST(Learn, OnlyAnImportWorthHavingOutgrowsASnapshot) {
  const Decided decided{.level = Level::fork, .late = {{"late", "it starts a thread"}}};
  const std::pair<Events, bool> rows[] = {
      {{decided, Import{.name = "torch", .is_ready = true}}, false},
      {{decided, Import{"late.part"}}, false},
      {{decided, Import{.name = "json", .is_standard = true}, ImportTook{"json", 0.002}}, false},
      {{decided, Import{.name = "asyncio", .is_standard = true}, ImportTook{"asyncio", 0.05}}, true},
      {{decided, Import{"pandas"}}, true},
  };
  for (const auto& [start, has_outgrown] : rows) EXPECT_EQ(has_outgrown_snapshot(start), has_outgrown);
}

TEST(Outcome, TheCostliestReasonComesFirstAndNamesTheModuleAtTheRoot) {
  const Decided decided{Level::fork,
                        ServedBy::snapshot,
                        {ReasonId::no_gpu},
                        "",
                        {{"outer", "", "inner"}, {"inner", "it starts a thread"}}};
  const RunRecord run = outcome_of({decided, Import{.name = "outer", .place = "train.py:3"}, ImportTook{"outer", 2},
                                    Import{"fresh"}, ImportTook{"fresh", 0.5}},
                                   std::nullopt);
  ASSERT_EQ(run.reasons.size(), 3);
  EXPECT_EQ(run.reasons[0].id, ReasonId::late_module);
  EXPECT_EQ(run.reasons[0].module, "inner");
  EXPECT_EQ(run.reasons[0].place, "train.py:3");
  EXPECT_EQ(run.reasons[0].seconds, 2);
  EXPECT_EQ(run.reasons[1].id, ReasonId::new_import);
}

}  // namespace
}  // namespace glowplug
