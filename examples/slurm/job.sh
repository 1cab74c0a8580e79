#!/bin/bash
# Usage: sbatch [OPTIONS] job.sh BUNDLE COMMAND...
# Starts COMMAND on every rank, on nodes that are warmed from BUNDLE,
# which `glowplug cache export --snapshots` wrote.
set -euo pipefail
bundle=$1
shift

# All of glowplug's state lies on each node's own disk, and goes with the job.
export GLOWPLUG_HOME=${NODE_SCRATCH:-/tmp}/glowplug-job-$SLURM_JOB_ID
export CUDA_CACHE_PATH=$GLOWPLUG_HOME/jit CUDA_CACHE_MAXSIZE=4294967296
glowplug=$GLOWPLUG_HOME/glowplug

on_each_node() { srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 "$@"; }
clean_up() {
  on_each_node "$glowplug" stop > /dev/null || true
  on_each_node rm -rf "$GLOWPLUG_HOME"
}

on_each_node mkdir -m 700 "$GLOWPLUG_HOME"
trap clean_up EXIT

# Both files travel over Slurm's own network, so the shared filesystem serves them once.
sbcast "$(command -v glowplug)" "$glowplug"
sbcast "$bundle" "$GLOWPLUG_HOME/bundle"

# A node that the bundle's snapshot does not fit builds its own. One that cannot be warmed is merely slower.
on_each_node "$glowplug" cache import "$GLOWPLUG_HOME/bundle" >&2 || true
on_each_node "$glowplug" warm -- "$@" >&2 || true

srun "$glowplug" run -- "$@"
