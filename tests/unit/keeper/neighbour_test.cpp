#include "keeper/neighbour.hpp"

#include <gtest/gtest.h>

#include "host/ranks.hpp"

namespace glowplug {
namespace {

Gpu h100_with(double allocated_mib, std::vector<GpuProcess> processes = {}) {
  return {.total_mib = 81559,
          .free_mib = 81080 - allocated_mib,
          .processes = std::move(processes),
          .allocated_mib = allocated_mib};
}

std::optional<ReasonId> id_of(const std::optional<Reason>& refusal) {
  return refusal ? std::optional(refusal->id) : std::nullopt;
}

TEST(Neighbour, AnotherLoginRulesOutASpareUnlessItIsAskedFor) {
  EXPECT_FALSE(why_no_context(h100_with(4), {}));
  EXPECT_EQ(id_of(why_no_context(h100_with(4), {.is_another_user_logged_in = true})), ReasonId::user_logged_in);
  EXPECT_FALSE(why_no_context(h100_with(4), {.spares = Wish::always, .is_another_user_logged_in = true}));
}

TEST(Neighbour, MemoryThatNoListedProcessExplainsIsSomebodys) {
  EXPECT_FALSE(why_no_context(h100_with(9030, {{7, 9000}}), {}));
  EXPECT_EQ(id_of(why_no_context(h100_with(9530, {{7, 9000}}), {})), ReasonId::gpu_shared);
  EXPECT_EQ(id_of(why_no_context({.total_mib = 15360, .free_mib = 14800, .allocated_mib = 103}, {})),
            ReasonId::gpu_shared);
}

TEST(Neighbour, UnderWindowsOnlyFreeMemoryCounts) {
  Gpu before = h100_with(2000);
  before.is_under_windows = true;
  EXPECT_FALSE(why_no_context(before, {}));
  Gpu after = before;
  after.free_mib -= 500;
  Tenancy tenancy(before, after, 7);
  EXPECT_EQ(tenancy.held_mib(), 500);
  after.allocated_mib = 9000;
  EXPECT_FALSE(tenancy.why_leave(after, Wish::automatic));
  EXPECT_FALSE(tenancy.why_leave(after, Wish::automatic));
  after.free_mib = 9000;
  EXPECT_EQ(id_of(tenancy.why_leave(after, Wish::automatic)), ReasonId::gpu_memory_short);
}

TEST(Neighbour, UnexplainedMemoryMustShowTwiceInARow) {
  Tenancy tenancy(h100_with(4), h100_with(740), 7);
  for (const double mib : {740, 2000, 740, 2000}) EXPECT_FALSE(tenancy.why_leave(h100_with(mib), Wish::automatic));
  EXPECT_EQ(id_of(tenancy.why_leave(h100_with(2000), Wish::automatic)), ReasonId::gpu_shared);
}

TEST(Neighbour, AProcessThatIsJustEndingIsNoStranger) {
  const GpuProcess spare{7, 520};
  Tenancy tenancy(h100_with(4), h100_with(524, {spare}), 7);
  const auto with_stranger = [&](int pid) { return h100_with(1044, {spare, {pid, 520, true}}); };
  for (const int pid : {900, 901}) EXPECT_FALSE(tenancy.why_leave(with_stranger(pid), Wish::automatic));
  EXPECT_EQ(id_of(tenancy.why_leave(with_stranger(901), Wish::automatic)), ReasonId::gpu_shared);
}

TEST(Neighbour, WhoeverCameDuringThePreparationIsNotTakenForTheSpare) {
  for (const Gpu& after : {h100_with(20000), h100_with(1060, {{900, 520, true}}), h100_with(1060, {{7, 520}}),
                           h100_with(1060, {{900, 520, true}, {901, 520, true}})}) {
    Tenancy tenancy(h100_with(4), after, 7);
    tenancy.why_leave(after, Wish::automatic);
    EXPECT_EQ(id_of(tenancy.why_leave(after, Wish::automatic)), ReasonId::gpu_shared) << after.processes.size();
  }
}

TEST(Neighbour, ASpareLeavesIfItTurnsOutLargeOrNvmlFallsSilent) {
  Gpu after{.total_mib = 6000, .free_mib = 5300, .allocated_mib = 700};
  Tenancy tenancy({.total_mib = 6000, .free_mib = 6000}, after, 7);
  EXPECT_EQ(id_of(tenancy.why_leave(after, Wish::automatic)), ReasonId::gpu_small);
  after.unanswered = "no answer";
  EXPECT_EQ(id_of(tenancy.why_leave(after, Wish::automatic)), ReasonId::gpu_unknown);
  EXPECT_FALSE(tenancy.why_leave(after, Wish::always));
}

TEST(Neighbour, AnUnlistedInstanceIsJudgedByTheOnlyGpu) {
  GpuSurvey survey{.gpus = {{.uuid = "GPU-11"}}};
  EXPECT_EQ(find_gpu(survey, "GPU-55"), survey.gpus.data());
  survey.gpus.push_back({.uuid = "GPU-22"});
  EXPECT_EQ(find_gpu(survey, "GPU-55"), nullptr);
  survey.mig_instances.push_back({.uuid = "MIG-55"});
  EXPECT_EQ(find_gpu(survey, "GPU-55"), survey.mig_instances.data());
}

TEST(Ranks, EachLauncherIsUnderstood) {
  const std::pair<const char*, int> cases[] = {
      {"", 1},
      {"SLURM_NTASKS=8", 1},
      {"PMI_SIZE=4", 4},
      {"PMI_SIZE=8 MPI_LOCALNRANKS=1", 1},
      {"MV2_COMM_WORLD_LOCAL_SIZE=4", 4},
      {"WORLD_SIZE=-1 LOCAL_WORLD_SIZE=many", 1},
      {"SLURM_STEP_NUM_TASKS=7 SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_NODEID=2", 2},
      {"SLURM_STEP_NUM_TASKS=7 SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_NODEID=3", 1},
      {"SLURM_STEP_NUM_TASKS=7 SLURM_STEP_TASKS_PER_NODE=2(x)", 7},
      {"SLURM_STEP_TASKS_PER_NODE=1(x2) LOCAL_WORLD_SIZE=8", 8},
  };
  for (const auto& [variables, ranks] : cases)
    EXPECT_EQ(ranks_on_this_machine(Environment(words(variables))), ranks) << variables;
}

}  // namespace
}  // namespace glowplug
