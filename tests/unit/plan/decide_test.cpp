#include "plan/decide.hpp"

#include <gtest/gtest.h>

#include "plan/harmless.hpp"

namespace glowplug {
namespace {

struct Situation {
  Request request;
  History history{.uses_gpu = true};
  Facts facts;
};

TEST(Decide, EachObstacleHasItsLevelAndReason) {
  struct Row {
    void (*change)(Situation&);
    Level level;
    ReasonId why;
  };
  const Row rows[] = {
      {[](Situation&) {}, Level::rehearsed, ReasonId::highest_level},
      {[](Situation& s) { s.facts.why_no_snapshot = {ReasonId::first_run}; }, Level::plain, ReasonId::first_run},
      {[](Situation& s) { s.request.settings.ceiling = {Level::plain, {ReasonId::setting}}; }, Level::plain,
       ReasonId::setting},
      {[](Situation& s) { s.request.settings.ceiling = {Level::context, {ReasonId::setting}}; }, Level::context,
       ReasonId::setting},
      {[](Situation& s) { s.history.uses_gpu = false; }, Level::fork, ReasonId::no_gpu},
      {[](Situation& s) { s.request.invocation = {.form = protocol::Form::module, .target = "ipykernel_launcher"}; },
       Level::fork, ReasonId::notebook},
      {[](Situation& s) { s.facts.ranks = 2; }, Level::fork, ReasonId::several_ranks},
      {[](Situation& s) { s.request.is_child = true; }, Level::fork, ReasonId::child_process},
      {[](Situation& s) { s.request.settings.spares = Wish::never; }, Level::fork, ReasonId::spares_off},
      {[](Situation& s) { s.facts.batch_variable = "SLURM_JOB_ID"; }, Level::fork, ReasonId::batch_job},
      {[](Situation& s) {
         s.facts.batch_variable = "CI";
         s.request.settings.spares = Wish::always;
       },
       Level::rehearsed, ReasonId::highest_level},
      {[](Situation& s) {
         s.facts.ranks = 4;
         s.request.settings.spares = Wish::always;
       },
       Level::fork, ReasonId::several_ranks},
      {[](Situation& s) { s.facts.why_no_stand_in = {ReasonId::unusual_caller}; }, Level::fork,
       ReasonId::unusual_caller},
      {[](Situation& s) { s.history.gpu_ceiling = {Level::fork, {ReasonId::long_run}}; }, Level::fork,
       ReasonId::long_run},
      {[](Situation& s) { s.history.spare_ceiling = {Level::context, {ReasonId::spare_failed}}; }, Level::context,
       ReasonId::spare_failed},
  };
  for (const Row& row : rows) {
    Situation situation;
    row.change(situation);
    const Ceiling ceiling = decide(situation.request, situation.history, situation.facts);
    EXPECT_EQ(name_of(ceiling.level), name_of(row.level)) << name_of(row.why);
    EXPECT_EQ(name_of(ceiling.why.id), name_of(row.why));
  }
}

TEST(Decide, NewArgumentsCostASpareOnlyIfTheyMayNameAnotherGpu) {
  const History several{.has_several_gpus = true};
  EXPECT_FALSE(may_choose_another_gpu({"a.py", "--lr", "1"}, {"a.py", "--lr", "2"}, several));
  EXPECT_FALSE(may_choose_another_gpu({"a.py", "--gpu", "1"}, {"a.py", "--gpu", "1"}, several));
  EXPECT_TRUE(may_choose_another_gpu({"a.py", "--gpu", "0"}, {"a.py", "--gpu", "1"}, several));
  EXPECT_FALSE(may_choose_another_gpu({"a.py", "--gpu", "0"}, {"a.py", "--gpu", "1"}, {}));
}

TEST(Decide, AServerStaysInMemoryUnlessTheUserInsists) {
  EXPECT_FALSE(why_in_memory({}, false));
  EXPECT_EQ(why_in_memory({}, true).value_or(Reason()).id, ReasonId::serves_network);
  EXPECT_FALSE(why_in_memory({.snapshots = Wish::always}, true));
  EXPECT_EQ(why_in_memory({.snapshots = Wish::never}, false).value_or(Reason()).id, ReasonId::snapshots_off);
}

TEST(Harmless, AValueIsSecretUnlessItIsKnownNotToBe) {
  for (const char* name : {"OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "HOME", "PATH", "CURL_CA_BUNDLE"})
    EXPECT_TRUE(is_harmless_variable(name, "some value")) << name;
  for (const char* name : {"HF_TOKEN", "TORCH_API_KEY", "NCCL_AUTH", "TORCH_BASEURL", "JAX_URI_LIST", "TORCH_BASEURL_2",
                           "JAX_HUBURIS", "ANYTHING_ELSE"})
    EXPECT_FALSE(is_harmless_variable(name, "some value")) << name;
  EXPECT_TRUE(is_harmless_variable("HF_HUB_OFFLINE", "1"));
  for (const char* argument : {"--epochs", "3", "--lr=0.001"}) EXPECT_TRUE(is_harmless_argument(argument)) << argument;
  for (const char* argument : {"hunter2", "--pin=123456", "--token=abc"})
    EXPECT_FALSE(is_harmless_argument(argument)) << argument;
}

}  // namespace
}  // namespace glowplug
