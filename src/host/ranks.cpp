#include "host/ranks.hpp"

#include <algorithm>
#include <span>

namespace glowplug {
namespace {

constexpr const char* local_sizes[] = {
    "LOCAL_WORLD_SIZE",            // torchrun, accelerate
    "LOCAL_SIZE",                  // DeepSpeed
    "HOROVOD_LOCAL_SIZE",          // horovodrun
    "OMPI_COMM_WORLD_LOCAL_SIZE",  // Open MPI, Spectrum MPI
    "MPI_LOCALNRANKS",             // MPICH, Intel MPI
    "MV2_COMM_WORLD_LOCAL_SIZE",   // MVAPICH2
    "PMI_LOCAL_SIZE",              // Cray MPICH
    "PALS_LOCAL_SIZE",             // HPE's mpiexec
};

// Not SLURM_NTASKS, which the one process of a batch script has too.
constexpr const char* job_sizes[] = {"WORLD_SIZE",          "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                     "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE"};

std::int64_t largest_of(std::span<const char* const> names, const Environment& environment) {
  std::int64_t largest = 0;
  for (const char* name : names) largest = std::max(largest, parse_integer(environment.text(name)).value_or(0));
  return largest;
}

// srun lists the tasks of each node in order, as "2(x3),1". 0 if it does not say.
std::int64_t slurm_tasks_here(const Environment& environment) {
  std::int64_t node = parse_integer(environment.text("SLURM_NODEID")).value_or(0);
  for (const std::string& group : split(environment.text("SLURM_STEP_TASKS_PER_NODE"), ',')) {
    const std::size_t repeat = group.find("(x");
    const bool repeats = repeat != std::string::npos && group.ends_with(')');
    const auto nodes = repeats ? parse_integer(group.substr(repeat + 2, group.size() - repeat - 3)) : 1;
    if (!nodes || *nodes < 1) return 0;
    if (node < *nodes) return parse_integer(group.substr(0, repeat)).value_or(0);
    node -= *nodes;
  }
  return 0;
}

}  // namespace

std::int64_t ranks_on_this_machine(const Environment& environment) {
  // Launchers nest, as when srun starts one torchrun on each node.
  const std::int64_t local = std::max(largest_of(local_sizes, environment), slurm_tasks_here(environment));
  return local > 0 ? local : std::max<std::int64_t>(1, largest_of(job_sizes, environment));
}

}  // namespace glowplug
